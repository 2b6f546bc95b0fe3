//! Lays out a Markdown table. Cells wrap, so that the columns stay aligned at any width.

use console::{Alignment, measure_text_width, pad_str, style};

use super::rows::wrap;
use super::theme;

const GAP: &str = " │ ";
const MIN_COLUMN: usize = 6;

/// `styled` renders the Markdown in one cell.
pub fn rows(lines: &[String], styled: impl Fn(&str) -> String, width: usize) -> Vec<String> {
    let cells = |line: &String| -> Vec<String> {
        let line = line.trim_matches('|').replace("\\|", "\0");
        line.split('|').map(|cell| styled(&cell.trim().replace('\0', "|").replace('\t', " "))).collect()
    };
    let is_rule = |line: &&String| line.chars().all(|c| "|-: ".contains(c));
    let mut table: Vec<_> = lines.iter().filter(|line| !is_rule(line)).map(cells).collect();
    let Some(head) = table.first_mut() else { return Vec::new() };
    head.iter_mut().for_each(|cell| *cell = style(&cell).bold().to_string());

    let Some(widths) = column_widths(&table, width) else {
        return table.iter().flat_map(|row| wrap("", &row.join(GAP), width)).collect();
    };
    let muted = theme::named("muted", "dim");
    let rule = widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─");
    let (gap, mut rows) = (muted.apply_to(GAP).to_string(), Vec::new());
    for (number, row) in table.iter().enumerate() {
        if number == 1 {
            rows.push(muted.apply_to(&rule).to_string());
        }
        let columns: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| wrap_cell(cell, *width)).collect();
        for line in 0..columns.iter().map(Vec::len).max().unwrap_or(0) {
            let parts = columns.iter().zip(&widths).map(|(column, width)| {
                pad_str(column.get(line).map_or("", String::as_str), *width, Alignment::Left, None)
            });
            rows.push(parts.collect::<Vec<_>>().join(&gap).trim_end().into());
        }
    }
    rows
}

/// The widest columns give way first. There are none if even narrow ones would not fit.
fn column_widths(table: &[Vec<String>], width: usize) -> Option<Vec<usize>> {
    let widest = |column| {
        table.iter().filter_map(|row| row.get(column)).map(|cell: &String| measure_text_width(cell)).max()
    };
    let wanted: Vec<usize> = (0..).map_while(widest).collect();
    let room = width.checked_sub(measure_text_width(GAP) * (wanted.len() - 1))?;
    let capped = |cap: usize| wanted.iter().map(move |width| cap.min(*width).max(1));
    let cap = (MIN_COLUMN..=room).rev().find(|cap| capped(*cap).sum::<usize>() <= room)?;
    Some(capped(cap).collect())
}

/// A style would run on into the next column, so a cell that needs several rows goes without.
fn wrap_cell(cell: &str, width: usize) -> Vec<String> {
    match measure_text_width(cell) <= width {
        true => vec![cell.into()],
        false => wrap("", &console::strip_ansi_codes(cell), width),
    }
}
