//! Reads frontmatter as people write it: YAML, JSON, or YAML that is not quite valid.

use std::ops::Range;

use serde_json::{Map, Value};

const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 100_000;
const MAX_ALIASES: usize = 200;

/// Something wrong, at a line of the frontmatter, counted from 1.
#[derive(Debug, Clone, PartialEq)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Fields {
    pub values: Map<String, Value>,
    /// Entries that are not valid YAML and were taken as plain text, by key.
    pub repairs: Vec<(String, Fault)>,
}

/// Where the frontmatter lies, and where the body begins.
pub fn split(text: &str) -> Result<(Range<usize>, usize), &'static str> {
    let mut end = 0;
    let mut lines = text.split_inclusive('\n').map(|line| {
        end += line.len();
        (line.trim_end(), end - line.len(), end)
    });
    let Some(("---", _, start)) = lines.find(|(line, ..)| !line.is_empty()) else {
        return Err(
            "has no frontmatter: begin with a line of ---, then name and description, then --- again",
        );
    };
    let (_, stop, body) =
        lines.find(|(line, ..)| *line == "---").ok_or("the frontmatter has no closing ---")?;
    Ok((start..stop, body))
}

/// The value of a top-level `key: plain words` on one line. Most skills need no more parsing than this.
pub fn plain<'a>(front: &'a str, key: &str) -> Option<&'a str> {
    let (_, entry) = entries(front).find(|(_, entry)| key_of(entry) == Some(key))?;
    let value = entry[key.len() + 1..].trim_end().trim_start_matches([' ', '\t']);
    // As YAML has it, `#12` would start a comment and cut the sentence short. Only `# 12` does here.
    let simple = value.starts_with(char::is_alphanumeric) && !value.contains('\n') && !value.contains(" # ");
    simple.then_some(value)
}

pub fn parse(front: &str) -> Result<Fields, Fault> {
    let is_json = front.trim_start().starts_with('{');
    let json = is_json.then(|| serde_json::from_str(front));
    if let Some(Ok(values)) = json {
        return Ok(Fields { values, repairs: Vec::new() });
    }
    match (yaml(front), json) {
        (Ok(values), _) => Ok(Fields { values, repairs: Vec::new() }),
        (Err(Unread::Limit(fault)), _) => Err(fault),
        (_, Some(Err(error))) => {
            Err(Fault { line: error.line(), message: format!("not valid JSON: {error}") })
        }
        _ => repair(front),
    }
}

/// The text of a top-level entry as it stands, on one line.
pub fn raw(front: &str, key: &str) -> Option<String> {
    entries(front)
        .find(|(_, entry)| key_of(entry) == Some(key))
        .map(|(_, entry)| as_text(&entry[key.len() + 1..]))
}

/// Reads each entry alone, so that a mistake in one does not spoil the rest.
fn repair(front: &str) -> Result<Fields, Fault> {
    let mut fields = Fields::default();
    let mut previous: Option<&str> = None;
    for (line, entry) in entries(front) {
        let below = |fault: Fault| Fault { line: line + fault.line - 1, ..fault };
        match (yaml(entry), key_of(entry)) {
            (Err(Unread::Limit(fault)), _) => return Err(below(fault)),
            (Ok(values), key) if key.is_none_or(|key| !fields.values.contains_key(key)) => {
                fields.values.extend(values)
            }
            (Ok(_), key) => {
                let message = "this key is given twice".into();
                fields.repairs.push((key.unwrap_or_default().into(), Fault { line, message }));
            }
            (Err(Unread::Syntax(fault)), Some(key)) => {
                fields.values.insert(key.into(), as_text(&entry[key.len() + 1..]).into());
                fields.repairs.push((key.into(), below(fault)));
            }
            (Err(Unread::Syntax(fault)), None) => {
                fields.repairs.push((previous.unwrap_or_default().into(), below(fault)));
            }
        }
        previous = key_of(entry);
    }
    Ok(fields)
}

fn as_text(value: &str) -> String {
    let text = crate::text::one_line(value.trim_start().trim_start_matches(['|', '>']));
    let unquoted = ['"', '\''].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote));
    unquoted.unwrap_or(&text).into()
}

/// Each top-level key with the lines below it, and the number of its line.
fn entries(front: &str) -> impl Iterator<Item = (usize, &str)> {
    let (mut rest, mut number) = (front, 1);
    std::iter::from_fn(move || {
        let mut lines = rest.split_inclusive('\n');
        let first = lines.next()?.len();
        let below = lines.take_while(|line| key_of(line).is_none());
        let (count, length) =
            below.fold((1, first), |(count, length), line| (count + 1, length + line.len()));
        let entry;
        (entry, rest) = rest.split_at(length);
        number += count;
        Some((number - count, entry))
    })
}

fn key_of(line: &str) -> Option<&str> {
    let end = line.find(|c: char| !c.is_alphanumeric() && !"_-".contains(c))?;
    let after = line[end..].strip_prefix(':')?;
    (end > 0 && !line.starts_with('-') && !after.starts_with("//")).then_some(&line[..end])
}

enum Unread {
    Syntax(Fault),
    Limit(Fault),
}

fn yaml(text: &str) -> Result<Map<String, Value>, Unread> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_aliases: MAX_ALIASES,
            max_total_scalar_bytes: 4 << 20,
        },
    };
    let values: Result<Option<Map<String, Value>>, _> = serde_saphyr::from_str_with_options(text, options);
    values.map(Option::unwrap_or_default).map_err(|error| {
        let line = error.location().map_or(1, |place| place.line().max(1) as usize);
        let said = error.to_string();
        let said = said.split(" at line ").next().unwrap_or_default();
        match said.contains("budget") || said.contains("limit") {
            true => Unread::Limit(Fault {
                line,
                message: format!(
                    "the frontmatter is over a limit ({MAX_DEPTH} levels of nesting, {MAX_ALIASES} aliases, {MAX_NODES} values)"
                ),
            }),
            false => Unread::Syntax(Fault { line, message: format!("not valid YAML: {said}") }),
        }
    })
}
