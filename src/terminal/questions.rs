//! Asks the person at the terminal.

use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{QueueSelector, tcflush};
use serde::Serialize;

use super::lines::coloured_diff;
use super::{Screen, say, style};
use crate::executor::OnDrop;
use crate::gate::{Answer, Approval, Question};
use crate::lua::{Prompt, Prompter};
use crate::text::printable;

const POLL: Duration = Duration::from_millis(20);

/// The keyboard, if there is one and questions can be seen. Piped input does not take it away.
pub fn keyboard() -> Option<File> {
    match (std::io::stderr().is_terminal(), std::io::stdin().is_terminal()) {
        (true, true) => std::io::stdin().as_fd().try_clone_to_owned().ok().map(File::from),
        (true, false) => File::open("/dev/tty").ok(),
        (false, _) => None,
    }
}

pub fn approval(screen: Rc<Screen>) -> Approval {
    Approval::Ask(Rc::new(move |question| {
        let screen = screen.clone();
        Box::pin(async move { approve(&screen, question).await.unwrap_or(Answer::No(None)) })
    }))
}

pub fn prompter(screen: Rc<Screen>) -> Prompter {
    Rc::new(move |prompt| {
        let screen = screen.clone();
        Box::pin(async move { choose(&screen, prompt).await })
    })
}

/// What the user is asked.
#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Asked {
    /// `is_repeated` says that the last answer was unclear.
    Consent {
        question: Question,
        for_sub_agent: bool,
        is_repeated: bool,
    },
    Choice {
        question: String,
        choices: Vec<String>,
    },
}

async fn approve(screen: &Screen, question: Question) -> Option<Answer> {
    let for_sub_agent = question.session.as_ref().is_some_and(|name| !screen.follows(name));
    let mut is_repeated = false;
    loop {
        let line =
            ask(screen, &Asked::Consent { question: question.clone(), for_sub_agent, is_repeated }).await?;
        if let Some(answer) = read_answer(&line, !question.keeps.is_empty()) {
            return Some(answer);
        }
        is_repeated = true;
    }
}

/// Gives nothing for a line that may be a yes, or a yes with a condition.
fn read_answer(line: &str, can_last: bool) -> Option<Answer> {
    let lower = line.to_lowercase();
    let first_word = lower.split([' ', ',', '.', '!']).next().unwrap_or_default();
    match lower.as_str() {
        "y" | "yes" | "once" => Some(Answer::Once),
        "s" | "session" if can_last => Some(Answer::Session),
        "a" | "always" if can_last => Some(Answer::Always),
        "n" | "no" => Some(Answer::No(None)),
        _ if lower.len() < 2 || ["y", "yes", "ok", "sure"].contains(&first_word) => None,
        _ => Some(Answer::No(Some(line.strip_prefix("n ").unwrap_or(line).into()))),
    }
}

pub async fn choose(screen: &Screen, Prompt { question, choices }: Prompt) -> Option<String> {
    let line = ask(screen, &Asked::Choice { question, choices: choices.clone() }).await?;
    let numbered = line.parse::<usize>().ok().and_then(|number| choices.get(number.checked_sub(1)?));
    let named = || {
        choices
            .iter()
            .find(|choice| line.len() == 1 && choice.to_lowercase().starts_with(&line.to_lowercase()))
    };
    Some(numbered.or_else(named).cloned().unwrap_or(line))
}

async fn ask(screen: &Screen, asked: &Asked) -> Option<String> {
    let takeover = screen.takeover.borrow().clone();
    if let Some(takeover) = takeover {
        return takeover.ask(asked).await;
    }
    let keyboard = wait_for_keyboard(screen).await?;
    let _way = screen.make_way();
    read_line(&keyboard, &show(asked)).await
}

/// Prints the question, and gives the prompt for its answer.
fn show(asked: &Asked) -> String {
    let mark = style("?").yellow().bold();
    match asked {
        Asked::Choice { question, choices } => {
            say(format!("{mark} {}", printable(question)));
            (1..).zip(choices).for_each(|(number, choice)| say(format!("  {number}. {}", printable(choice))));
            "  > ".into()
        }
        Asked::Consent { question, for_sub_agent, is_repeated } => {
            let can_last = !question.keeps.is_empty();
            if !is_repeated {
                let whose = if *for_sub_agent { ", for a sub-agent" } else { "" };
                say(format!("{mark} {}{whose}", style(printable(&question.tool)).bold()));
                say(coloured_diff(&question.preview, usize::MAX));
                say(style(format!("  Asked because {}.", printable(&question.reasons.join("; ")))).dim());
                if can_last {
                    say(style(format!("  s and a allow {}.", printable(&question.keeps.join(" and ")))).dim());
                }
            }
            let lasting = if can_last { "[s] this session  [a] always here  " } else { "" };
            format!("  [y] once  {lasting}[n] no, or say why not: ")
        }
    }
}

/// A question from the background waits until the line editor lets go of the keyboard.
async fn wait_for_keyboard(screen: &Screen) -> Option<File> {
    let keyboard = keyboard()?;
    if screen.is_taken() {
        say(style("\r\nWork in the background has a question. Press Enter to see it.\r").yellow());
    }
    while screen.is_taken() {
        tokio::time::sleep(POLL).await;
    }
    // What was typed before the question was seen is no answer to it.
    let _ = tcflush(&keyboard, QueueSelector::IFlush);
    Some(keyboard)
}

/// It polls, so that a question that is cancelled leaves no reader behind to steal the next line.
async fn read_line(mut keyboard: &File, prompt: &str) -> Option<String> {
    std::io::stderr().write_all(prompt.as_bytes()).ok()?;
    // A question that is cancelled gets no Enter.
    let unanswered = OnDrop(|| say(""));
    while poll(&mut [PollFd::new(keyboard, PollFlags::IN)], Some(&Timespec::default()))
        .is_ok_and(|ready| ready == 0)
    {
        tokio::time::sleep(POLL).await;
    }
    std::mem::forget(unanswered);
    let mut line = [0; 4096];
    let length = keyboard.read(&mut line).ok().filter(|length| *length > 0)?;
    Some(String::from_utf8_lossy(&line[..length]).trim().into())
}
