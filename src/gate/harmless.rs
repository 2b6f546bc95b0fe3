//! The parts of a command line that need no answer of their own, such as `cd src &&` and `| tail -30`.

use std::path::{Path, PathBuf};

use super::git::GitCommand;
use super::shell::{Script, is_among};
use crate::folders::Folders;
use crate::process::sandbox::Access;

/// Filters, with the options that take a value and the number of operands that are not files.
const FILTERS: [(&str, &str, usize); 13] = [
    ("cat", "", 0),
    ("head", "-n -c", 0),
    ("tail", "-n -c", 0),
    ("wc", "", 0),
    ("nl", "", 0),
    ("tac", "", 0),
    ("uniq", "-f -s -w", 0),
    ("sort", "-k -t", 0),
    ("cut", "-d -f -c -b", 0),
    ("tr", "", 2),
    ("grep", "-A -B -C -m", 1),
    ("egrep", "-A -B -C -m", 1),
    ("fgrep", "-A -B -C -m", 1),
];
/// Long options with which a filter still only filters.
const LONG_OPTIONS: &str =
    "--lines --bytes --color --line-buffered --count --invert-match --ignore-case --unique --reverse";

/// The commands of a script that need an answer. If all are harmless, it is the one that the line is about.
pub fn significant<'a>(script: &'a Script, access: Access, folders: &Folders) -> Vec<&'a Vec<String>> {
    let mut folder = Some(folders.workspace.clone());
    let mut needed = Vec::new();
    for (at, words) in script.commands.iter().enumerate() {
        let is_as_written = !script.expanding.contains(&at);
        let needs_none = if words[0] == "cd" {
            folder = enter(folder, &words[1..], folders).filter(|_| is_as_written);
            access < Access::Full || folder.is_some()
        } else {
            (is_as_written || access < Access::Full && is_among(&words[0], "echo ls cat"))
                && is_harmless(words, access)
        };
        if !needs_none {
            needed.push(words);
        }
    }
    if needed.is_empty() {
        return script
            .commands
            .iter()
            .find(|words| words[0] != "cd")
            .or(script.commands.first())
            .into_iter()
            .collect();
    }
    needed
}

/// Where `cd` leads, if that is sure to be in the repository.
fn enter(from: Option<PathBuf>, arguments: &[String], folders: &Folders) -> Option<PathBuf> {
    let [target] = arguments else { return None };
    // It may fail or be in a subshell, so the target has to be inside from either place.
    let places = [from?, folders.workspace.clone()].map(|start| folders.resolve(start.join(target)));
    let is_inside = places.iter().all(|place| place.starts_with(&folders.repository));
    let [place, _] = places;
    if is_inside && !target.starts_with(['-', '~']) { Some(place) } else { None }
}

/// Without the sandbox a filter could read any file, so it may then read only its input.
fn is_harmless(words: &[String], access: Access) -> bool {
    let (name, arguments, is_sandboxed) = (words[0].as_str(), &words[1..], access < Access::Full);
    match name {
        "echo" | "true" | "false" | "pwd" | "sleep" => true,
        "set" => {
            !arguments.is_empty()
                && arguments.iter().all(|word| is_among(word, "-e -u -o -eu -eo -euo pipefail"))
        }
        "ls" => is_sandboxed,
        "sed" => matches!(arguments, [quiet, lines] if quiet == "-n" && is_line_range(lines)),
        "git" => is_sandboxed && GitCommand::of(words).is_some_and(|git| git.only_reads()),
        _ => FILTERS.iter().any(|filter| filter.0 == name && only_filters(*filter, arguments, is_sandboxed)),
    }
}

fn only_filters(
    (name, takes_value, most_operands): (&str, &str, usize),
    arguments: &[String],
    may_read: bool,
) -> bool {
    // `-o` is a file for sort to write, and with the others grep reads files.
    let refused = if name == "sort" {
        "o"
    } else if name.ends_with("grep") && !may_read {
        "rRfde"
    } else {
        ""
    };
    let (mut words, mut operands) = (arguments.iter(), 0);
    while let Some(word) = words.next() {
        if word.starts_with("--") {
            if !is_among(word.split('=').next().unwrap_or(word), LONG_OPTIONS) {
                return false;
            }
        } else if is_among(word, takes_value) && !word.is_empty() {
            words.next();
        } else if word.starts_with('-') && word.contains(|letter| refused.contains(letter)) {
            return false;
        } else if !word.starts_with('-') {
            operands += 1;
        }
    }
    // The second file of uniq is its output.
    operands <= most_operands || may_read && name != "uniq"
}

fn is_line_range(script: &str) -> bool {
    script.strip_suffix('p').is_some_and(|range| range.chars().all(|c| c.is_ascii_digit() || c == ','))
}

/// Whether all that a script does beside its commands is to redirect to files that a snapshot holds.
pub fn only_writes_work_files(script: &Script, folders: &Folders) -> bool {
    let starts = script.folders(folders);
    let is_outside_git = |file: &String| {
        !file.contains(['$', '`', '*', '?', '[', '{', '~'])
            && starts.iter().map(|start| folders.resolve(start.join(file))).all(|path| {
                path.starts_with(&folders.repository) && !path.iter().any(|name| name == ".git")
                    || path == Path::new("/dev/null")
            })
    };
    let stays_in_sight = |at: &usize| script.commands[*at][0] != "cd";
    !script.does_more
        && script.expanding.iter().all(stays_in_sight)
        && script.written.iter().all(is_outside_git)
}
