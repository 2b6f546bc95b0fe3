//! Writing to the standard streams.

use std::io::Write;

use console::StyledObject;

pub fn style<T>(text: T) -> StyledObject<T> {
    console::style(text).for_stderr()
}

/// Writes to standard output. A closed one raises SIGPIPE, which ends the run as Ctrl-C does.
pub fn print(text: &str) -> crate::Result<()> {
    let mut out = std::io::stdout().lock();
    crate::error::Context::context(
        out.write_all(text.as_bytes()).and_then(|()| out.flush()),
        "cannot write the output",
    )
}

/// Prints someone else's text as a line. A terminal gets its control characters spelt out; a pipe gets it as it is.
pub fn print_line(text: &str) -> crate::Result<()> {
    let text = if std::io::IsTerminal::is_terminal(&std::io::stdout()) {
        crate::text::printable(text)
    } else {
        text.into()
    };
    print(&format!("{text}{}", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }))
}

/// Writes a line to standard error. There is nowhere to report it if that fails.
pub fn say(line: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn report(error: &crate::Error) {
    say(format!("{} {}", style("error:").red().bold(), crate::text::printable(&error.to_string())));
}

/// The terminal's width in columns.
pub fn width() -> usize {
    let size = console::Term::stdout().size_checked().or(console::Term::stderr().size_checked());
    size.map_or(120, |(_, columns)| usize::from(columns).max(16))
}
