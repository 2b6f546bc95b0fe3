//! Takes a shell command apart, so that every part of it can be judged.

use std::path::PathBuf;

use tree_sitter::{Node, Parser};

use crate::folders::Folders;

const MAX_COMMAND: usize = 128 << 10;
/// Bytes of words in all. A nested command counts again in each that holds it.
const MAX_WORDS: usize = 1 << 20;
const MAX_NESTING: usize = 8;
/// Programs that run their arguments as a command.
pub const WRAPPERS: &str = "sudo doas env nice ionice nohup time timeout stdbuf setsid command builtin exec xargs find \
    watch flock chroot busybox strace parallel";
pub const SHELLS: &str = "sh bash dash zsh ksh fish su eval";
/// Syntax that does no more than run the commands in it.
const PLAIN: &str = "program list pipeline subshell negated_command redirected_statement command command_name word number \
    string string_content raw_string concatenation comment command_substitution simple_expansion variable_name \
    file_redirect file_descriptor heredoc_redirect heredoc_start heredoc_body heredoc_content heredoc_end \
    herestring_redirect variable_assignment special_variable_name";
/// Variables that change how a program reports or which settings it takes, but not which code runs.
const HARMLESS_VARIABLES: &str = "CI DEBUG VERBOSE LOG_LEVEL PORT TZ LANG LC_ALL TERM COLUMNS NO_COLOR FORCE_COLOR RUST_BACKTRACE \
    RUST_LOG RUST_TEST_THREADS CARGO_TERM_COLOR CARGO_INCREMENTAL NODE_ENV NODE_NO_WARNINGS RAILS_ENV PYTHONUNBUFFERED \
    PYTHONDONTWRITEBYTECODE PYTHONHASHSEED CGO_ENABLED GOOS GOARCH GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE \
    GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_COMMITTER_DATE";

const HARMLESS_SETTINGS: &str =
    "GIT_EDITOR=true GIT_SEQUENCE_EDITOR=true EDITOR=true GIT_PAGER=cat PAGER=cat";

#[derive(Debug, Default, PartialEq)]
pub struct Script {
    /// The simple commands that it runs, as words without their quotes.
    pub commands: Vec<Vec<String>>,
    /// The places in `commands` of those whose words the shell expands, so that they could become any others.
    pub expanding: Vec<usize>,
    /// The commands that those may run in turn, such as what follows `sudo` or `sh -c`.
    pub wrapped: Vec<Vec<String>>,
    /// The targets of redirections.
    pub files: Vec<String>,
    /// Those of them that are written to.
    pub written: Vec<String>,
    /// Whether a command gets its input from a pipe or a here-document.
    pub feeds_input: bool,
    /// Whether it does more than run `commands` and redirect: it defines something, or sets a variable that could matter.
    pub does_more: bool,
    /// Whether what it runs cannot be told.
    pub unclear: bool,
    /// Whether it defines a function that starts two of itself.
    pub multiplies: bool,
}

pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The name that a program goes by, without its folder.
pub fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

pub fn parse(source: &str) -> Script {
    parse_nested(source, 0)
}

fn parse_nested(source: &str, depth: usize) -> Script {
    let mut script = Script::default();
    let mut parser = Parser::new();
    let readable = source.len() <= MAX_COMMAND && depth <= MAX_NESTING;
    let ready = readable && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
    // Bash joins continued lines before it reads words.
    let (written, source) = (source, source.replace("\\\n", ""));
    let Some(tree) = ready.then(|| parser.parse(&source, None)).flatten() else {
        return Script { unclear: true, ..script };
    };
    // But not after a comment or an escaped backslash, where joining would hide the next command.
    let hides = |line: &str| line.ends_with("\\\\") || line.ends_with('\\') && line.contains('#');
    script.unclear = tree.root_node().has_error() || written.lines().any(hides);
    let mut nodes = vec![tree.root_node()];
    let mut budget = MAX_WORDS;
    while let Some(node) = nodes.pop() {
        let copied = is_among(node.kind(), "command file_redirect heredoc_redirect function_definition");
        match budget.checked_sub(if copied { node.byte_range().len() } else { 0 }) {
            Some(left) => budget = left,
            None => return Script { unclear: true, ..Script::default() },
        }
        script.visit(node, &source);
        let first = nodes.len();
        nodes.extend(node.named_children(&mut node.walk()));
        nodes[first..].reverse();
    }
    for words in script.commands.clone() {
        script.unwrap(&words, depth);
    }
    script
}

impl Script {
    /// Whether its commands say all that it does.
    pub fn is_plain(&self) -> bool {
        !self.does_more
            && !self.unclear
            && !self.commands.is_empty()
            && self.files.iter().all(|file| file == "/dev/null")
    }

    /// The folder that each command runs in, as far as `cd` tells, and last the one that the script ends in.
    pub fn folders(&self, folders: &Folders) -> Vec<PathBuf> {
        let mut all = vec![folders.workspace.clone()];
        for words in &self.commands {
            let current = &all[all.len() - 1];
            all.push(match &words[..] {
                [cd, target] if cd == "cd" && target.starts_with('~') => folders.absolute(target),
                [cd, target] if cd == "cd" => folders.resolve(current.join(target)),
                _ => current.clone(),
            });
        }
        all
    }

    fn visit(&mut self, node: Node, source: &str) {
        let text = source.get(node.byte_range()).unwrap_or_default();
        let field = |name| node.children_by_field_name(name, &mut node.walk()).collect::<Vec<_>>();
        let is_export =
            node.kind() == "declaration_command" && text.starts_with("export ") && !text.contains(" -");
        let only_assigns =
            || node.named_children(&mut node.walk()).all(|child| child.kind() == "variable_assignment");
        self.does_more |= !(is_among(node.kind(), PLAIN) || is_export && only_assigns());
        self.feeds_input |= is_among(node.kind(), "pipeline heredoc_redirect herestring_redirect");
        match node.kind() {
            "command" => {
                let words = field("name").into_iter().chain(field("argument"));
                let written: Vec<_> =
                    words.map(|word| source.get(word.byte_range()).unwrap_or_default()).collect();
                if written.iter().any(|word| is_expanded(word)) {
                    self.expanding.push(self.commands.len());
                }
                let words: Vec<_> = written.into_iter().map(unquote).collect();
                let computed = |name: &String| name != "[" && name.contains(['$', '`', '*', '?', '[', '{']);
                self.unclear |= words.first().is_none_or(computed);
                self.commands.extend(Some(words).filter(|words| !words.is_empty()));
            }
            "variable_assignment" => {
                let name = text.split('=').next().unwrap_or(text);
                self.does_more |= !is_among(name, HARMLESS_VARIABLES) && !is_among(text, HARMLESS_SETTINGS);
            }
            "function_definition" => {
                let name =
                    field("name").first().and_then(|name| source.get(name.byte_range())).unwrap_or_default();
                self.multiplies |= text.replace(' ', "").contains(&format!("{{{name}|{name}&"));
            }
            "file_redirect" => {
                let targets = field("destination");
                // The parser takes the words after a target for more targets, though they are arguments.
                self.unclear |= targets.len() > 1;
                for target in
                    targets.into_iter().filter(|target| target.kind() != "number" || !text.contains(">&"))
                {
                    let file = unquote(source.get(target.byte_range()).unwrap_or_default());
                    if text.contains('>') {
                        self.written.push(file.clone());
                    }
                    self.files.push(file);
                }
            }
            // The parser does not look for backquotes in a here-document that is open to them.
            "heredoc_redirect" => {
                let quoted = text.lines().next().is_some_and(|line| line.contains(['\'', '"', '\\']));
                self.unclear |= !quoted && text.contains('`');
                // These are more arguments for the command, which its words leave out.
                self.does_more |= !field("argument").is_empty();
            }
            "word" => self.unclear |= text.replace("\\`", "").contains('`') || text.contains('\r'),
            _ => {}
        }
    }

    fn unwrap(&mut self, words: &[String], depth: usize) {
        let starts = if is_among(program(&words[0]), WRAPPERS) { words.len().min(64) } else { 1 };
        // `find` runs only what follows -exec, and `command -v` only looks a name up.
        let may_run = |start: &usize| match program(&words[0]) {
            _ if *start == 0 => true,
            "find" => words[..*start].iter().any(|word| is_among(word, "-exec -execdir -ok -okdir")),
            "command" => !words[1].eq_ignore_ascii_case("-v"),
            _ => true,
        };
        for start in (0..starts).filter(may_run) {
            let (name, arguments) = (program(&words[start]), &words[start + 1..]);
            if start > 0 {
                self.wrapped.push(words[start..].to_vec());
            }
            let after_c =
                arguments.iter().skip_while(|word| !(word.starts_with('-') && word.ends_with('c'))).nth(1);
            let inner = if name == "eval" { Some(arguments.join(" ")) } else { after_c.cloned() };
            if let Some(inner) = inner.filter(|_| is_among(name, SHELLS)) {
                let inner = parse_nested(&inner, depth + 1);
                self.wrapped.extend(inner.commands.into_iter().chain(inner.wrapped));
                self.files.extend(inner.files);
                self.unclear |= inner.unclear;
                self.multiplies |= inner.multiplies;
                return;
            }
        }
    }
}

/// A word as the program gets it, but for expansions, which stay as they are written.
fn unquote(word: &str) -> String {
    let (mut text, mut quote, mut chars) = (String::new(), None, word.chars());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (None | Some('"'), '\\') => text.extend(chars.next()),
            _ => text.push(c),
        }
    }
    text
}

/// Whether a word has a variable, a command, a glob or braces where quotes do not protect them. `$?` does not count.
fn is_expanded(word: &str) -> bool {
    let (mut quote, mut chars) = (None, word.chars().peekable());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (None | Some('"'), '\\') => _ = chars.next(),
            (None | Some('"'), '$') if chars.next_if_eq(&'?').is_some() => {}
            (Some('"'), '$') if chars.peek().is_some_and(|next| "\"|)".contains(*next)) => {}
            (None | Some('"'), '$' | '`') | (None, '*' | '?' | '[' | '{') => return true,
            _ => {}
        }
    }
    false
}
