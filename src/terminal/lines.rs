//! How calls, diffs and usage are worded on standard error.

use console::truncate_str;
use serde_json::Value;

use super::{style, width};
use crate::model::Usage;
use crate::text::{one_line, printable};

/// A call's arguments in a few words: the short ones if there are any, since those say what it is about.
pub fn gist(args: &Value) -> String {
    let texts: Vec<_> =
        args.as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str()).collect();
    let first = args["path"].as_str().filter(|_| args.get("pattern").is_none()).or(texts.first().copied());
    let text = first.map_or_else(|| args.to_string().replace("{}", ""), String::from);
    printable(&one_line(&text[..text.floor_char_boundary(300)])).into()
}

pub fn tool_line(call: &str, success: bool, output: &str, indented: bool) -> String {
    let reason = || output.rsplit_once("Error: ").map_or(output, |(_, reason)| reason);
    let lines = memchr::memchr_iter(b'\n', output.as_bytes()).count() + usize::from(!output.ends_with('\n'));
    let outcome = match (success, lines) {
        (true, lines @ 2..) => format!("{lines} lines"),
        _ => one_line(&printable(
            &if success { output } else { reason() }.chars().take(400).collect::<String>(),
        )),
    };
    let (mark, room) = (if success { style("●").green() } else { style("✗").red() }, width() - 2);
    let start = format!(
        "{}{mark} {}",
        if indented { "  " } else { "" },
        truncate_str(call.trim_end(), room * 2 / 3, "…")
    );
    match success {
        true if outcome.is_empty() => start,
        true => truncate_str(&format!("{start} {}", style(format!("· {outcome}")).dim()), room, "…").into(),
        false => format!("{start} {}", style(format!("· {outcome}")).red()),
    }
}

pub fn coloured_diff(diff: &str, limit: usize) -> String {
    let diff = printable(diff);
    let colour = |line| match str::chars(line).next() {
        Some('+') => style(line).green(),
        Some('-') => style(line).red(),
        Some('@') => style(line).dim(),
        _ => style(line),
    };
    let mut lines: Vec<_> = diff.lines().take(limit).map(|line| format!("  {}", colour(line))).collect();
    if let Some(more @ 1..) = diff.lines().count().checked_sub(limit) {
        lines.push(style(format!("  … {more} more lines")).dim().to_string());
    }
    lines.join("\n")
}

pub fn summary(usage: &Usage, context: u64, window: Option<u64>) -> String {
    let cached = usage.cached_tokens * 100 / usage.input_tokens.max(1);
    let used = window.map_or_else(
        || count(context),
        |window| format!("{}% of {}", context * 100 / window.max(1), count(window)),
    );
    let cost = usage.cost.map(|cost| format!(" · ${cost:.4}")).unwrap_or_default();
    format!(
        "{} in ({cached}% cached) · {} out · context {used}{cost}",
        count(usage.input_tokens),
        count(usage.output_tokens)
    )
}

pub fn count(tokens: u64) -> String {
    match tokens {
        0..1000 => tokens.to_string(),
        1000..100_000 => format!("{:.1}k", tokens as f64 / 1e3),
        _ => format!("{}k", tokens / 1000),
    }
}
