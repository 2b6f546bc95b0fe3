//! What a file has in place of the text that an edit did not find.

use std::collections::HashMap;
use std::ops::Range;

use crate::text::clip;

/// Lines longer than this are not compared letter by letter.
const MAX_COMPARED: usize = 300;
const MAX_QUOTED: usize = 2000;
const TAB_WIDTHS: [usize; 3] = [4, 2, 8];

/// A way in which a model's indentation may differ from the file's.
#[derive(Clone, Copy)]
enum Shift<'a> {
    Add(&'a str),
    Remove(&'a str),
    SpacesToTabs(usize),
    TabsToSpaces(usize),
}

/// If exactly one run of lines differs from `old` only in the white space at the lines' ends: where it is, and
/// `new` indented as the file is.
pub fn loose_match(content: &str, old: &str, new: &str) -> Option<(Range<usize>, String)> {
    let (lines, wanted): (Vec<_>, Vec<_>) = (content.split_inclusive('\n').collect(), old.lines().collect());
    let first_filled = wanted.iter().position(|line| !line.trim().is_empty())?;
    let (all, sought) = (trimmed(&lines), trimmed(&wanted));
    let at = all.find(&sought).filter(|at| !all[at + 1..].contains(&sought))?;
    let start = all[..at].matches('\n').count();
    let run = &lines[start..start + wanted.len()];

    let (given, real) = (indent(wanted[first_filled]), indent(run[first_filled]));
    let mut shifts = Vec::from_iter(real.strip_suffix(given).map(Shift::Add));
    shifts.extend(given.strip_suffix(real).map(Shift::Remove));
    shifts.extend(TAB_WIDTHS.map(Shift::SpacesToTabs));
    shifts.extend(TAB_WIDTHS.map(Shift::TabsToSpaces));
    let explains_all = |shift: &Shift| {
        let mut pairs = wanted.iter().zip(run).filter(|(line, _)| !line.trim().is_empty());
        pairs.all(|(given, real)| shift.apply(indent(given)).is_some_and(|shifted| shifted == indent(real)))
    };
    let shift = shifts.into_iter().find(explains_all)?;

    let mut indented = String::new();
    for line in new.split_inclusive('\n') {
        if !line.trim().is_empty() {
            indented += &shift.apply(indent(line))?;
        }
        indented += &line[indent(line).len()..];
    }
    let from = lines[..start].iter().map(|line| line.len()).sum();
    let found = run.concat();
    let length = if old.ends_with('\n') { found.len() } else { without_ending(&found).len() };
    Some((from..from + length, indented))
}

/// The lines that are most like `old`, or all of a short file, in words for the model.
pub fn quote(content: &str, old: &str) -> Option<String> {
    if content.len() <= MAX_QUOTED / 4 {
        return Some(format!("The whole file is:\n{content}"));
    }
    let (lines, wanted): (Vec<_>, Vec<_>) = (content.lines().collect(), old.lines().collect());
    let start = by_equal_lines(&lines, &wanted).or_else(|| by_similar_line(&lines, &wanted))?;
    let (from, to) = (start.saturating_sub(1), lines.len().min(start + wanted.len() + 1));
    let nearest = lines[from..to].join("\n");
    Some(format!("The nearest text is at lines {} to {to}:\n{}", from + 1, clip(&nearest, MAX_QUOTED)))
}

/// Where `wanted` would begin so that most of its lines meet their equals. Lines such as `}` do not count.
fn by_equal_lines(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let telling = wanted.iter().map(|line| line.trim()).enumerate().filter(|(_, line)| line.len() > 3);
    let offsets: HashMap<&str, usize> = telling.map(|(offset, line)| (line, offset)).collect();
    let mut votes: HashMap<usize, usize> = HashMap::new();
    for (at, line) in lines.iter().enumerate() {
        if let Some(offset) = offsets.get(line.trim()) {
            *votes.entry(at.saturating_sub(*offset)).or_default() += 1;
        }
    }
    votes.into_iter().max_by_key(|(start, count)| (*count, std::cmp::Reverse(*start))).map(|(start, _)| start)
}

fn by_similar_line(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let comparable = wanted.iter().enumerate().filter(|(_, line)| line.len() <= MAX_COMPARED);
    let (offset, longest) = comparable.max_by_key(|(_, line)| line.trim().len())?;
    // Comparing letters is slow, so only lines that share a word take part.
    let words: Vec<_> = longest.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 1).collect();
    let shared = |line: &str| words.iter().filter(|word| line.contains(**word)).count();
    let mut candidates: Vec<_> =
        lines.iter().map(|line| line.trim()).filter(|line| line.len() <= MAX_COMPARED).collect();
    candidates.sort_by_cached_key(|line| std::cmp::Reverse(shared(line)));
    candidates.truncate(100);
    let closest = *similar::get_close_matches(longest.trim(), &candidates, 1, 0.5).first()?;
    lines.iter().position(|line| line.trim() == closest).map(|at| at.saturating_sub(offset))
}

impl Shift<'_> {
    fn apply(self, indent: &str) -> Option<String> {
        match self {
            Self::Add(more) => Some(format!("{more}{indent}")),
            Self::Remove(less) => indent.strip_prefix(less).map(String::from),
            Self::SpacesToTabs(width) => Some(indent.replace(&" ".repeat(width), "\t")),
            Self::TabsToSpaces(width) => Some(indent.replace('\t', &" ".repeat(width))),
        }
    }
}

/// The lines without the white space at their ends, and with a line break on both sides of each.
fn trimmed(lines: &[&str]) -> String {
    lines.iter().fold("\n".into(), |text, line| text + line.trim() + "\n")
}

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn without_ending(text: &str) -> &str {
    text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text)
}
