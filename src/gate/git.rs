//! What a git command does to the repository, as far as its words tell.

use super::shell::{is_among, program};
use crate::process::sandbox::GitUse;

/// What one answer covers. These change only the local repository, and git's own log keeps what they replace.
const EVERYDAY: &str = "add am apply branch checkout cherry-pick commit fetch merge mv notes pull rebase reset restore \
    revert rm stash switch tag";
/// The other subcommands that write to the repository.
const RARE: &str = "bisect commit-tree filter-branch gc hash-object lfs maintenance pack-refs prune push read-tree reflog \
    repack replace sparse-checkout submodule symbolic-ref update-index update-ref worktree write-tree";
const READING: &str = "blame cat-file describe diff grep log ls-files ls-tree merge-base rev-list rev-parse shortlog show status";
/// The options with which `branch` and `tag` list, whatever follows.
const LISTING: &str = "-l --list --contains --no-contains --merged --no-merged --points-at";
/// The beginnings of options that have git run another program, or write a file.
const OPEN_ENDED: [&str; 7] =
    ["--exec", "--upload-pack", "--output", "--ext-diff", "--open-files", "--strategy=", "-O"];

pub struct GitCommand<'a> {
    subcommand: &'a str,
    arguments: &'a [String],
    /// Whether its options could have it do anything.
    is_open_ended: bool,
}

impl<'a> GitCommand<'a> {
    pub fn of(words: &'a [String]) -> Option<Self> {
        let mut rest = words.split_first().filter(|(name, _)| program(name) == "git")?.1;
        let mut is_open_ended = words[0] != "git";
        loop {
            rest = match rest {
                [option, value, rest @ ..] if is_among(option, "-C -c --git-dir --work-tree --namespace") => {
                    is_open_ended |=
                        option != "-C" && !value.starts_with("user.") && !value.starts_with("color.");
                    rest
                }
                [option, rest @ ..] if option.starts_with('-') => {
                    is_open_ended |= !is_among(option, "--no-pager -P");
                    rest
                }
                [subcommand, arguments @ ..] => {
                    let runs = |word: &String| {
                        OPEN_ENDED.iter().any(|option| word.starts_with(option))
                            || subcommand == "rebase"
                                && !word.starts_with("--")
                                && word.starts_with('-')
                                && word.contains('x')
                    };
                    return Some(Self {
                        subcommand,
                        arguments,
                        is_open_ended: is_open_ended || arguments.iter().any(runs),
                    });
                }
                [] => return Some(Self { subcommand: "", arguments: &[], is_open_ended }),
            };
        }
    }

    pub fn git_use(&self) -> GitUse {
        let has = |options| self.arguments.iter().any(|word| is_among(word, options));
        let first = self.arguments.iter().find(|word| !word.starts_with('-')).map(String::as_str);
        let only_reads = match self.subcommand {
            "branch" | "tag" => first.is_none() || has(LISTING),
            "stash" => first.is_some_and(|action| is_among(action, "list show")),
            "reflog" => !has("expire delete drop"),
            "notes" | "submodule" | "worktree" | "lfs" => {
                first.is_none_or(|action| is_among(action, "list show status ls-files"))
            }
            "apply" => !has("--cached --index --3way -3"),
            "hash-object" => !has("-w"),
            "symbolic-ref" => self.arguments.iter().filter(|word| !word.starts_with('-')).count() < 2,
            other => !is_among(other, EVERYDAY) && !is_among(other, RARE),
        };
        if only_reads { GitUse::Reads } else { GitUse::Changes }
    }

    pub fn is_everyday(&self) -> bool {
        !self.is_open_ended && is_among(self.subcommand, EVERYDAY)
    }

    /// Whether it changes nothing even where it could. An alias might.
    pub fn only_reads(&self) -> bool {
        let is_known =
            is_among(self.subcommand, READING) || is_among(self.subcommand, "branch tag stash reflog");
        !self.is_open_ended && is_known && self.git_use() == GitUse::Reads
    }
}
