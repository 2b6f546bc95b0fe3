//! Looking back at a session's turns, and taking them back.

use std::rc::Rc;

use serde::Serialize;

use super::activations::Activations;
use super::sessions::Sessions;
use crate::error::{Result, fail};
use crate::executor::unblock;
use crate::session::{Record, Session, State};
use crate::snapshot::{Redone, Restored, Snapshots};

pub struct Rewinds {
    pub(super) snapshots: Rc<Snapshots>,
    pub(super) sessions: Rc<Sessions>,
    pub(super) activations: Rc<Activations>,
}

#[derive(Serialize)]
pub struct ListedTurn {
    /// The first is 1.
    pub number: usize,
    /// As the user typed them, without the files that `@` attached.
    pub words: String,
    pub time: i64,
    /// What it changed, less what has been taken back.
    pub files: Vec<String>,
}

/// What a rewind takes back.
#[derive(Clone, Copy)]
pub struct Parts {
    pub files: bool,
    pub history: bool,
}

impl Rewinds {
    pub async fn turns(&self, session: &Session) -> Result<Vec<ListedTurn>> {
        let mut files = self.snapshots.with_past(session.journal.clone(), |past| Ok(past.files())).await?;
        let state = session.state();
        let listed = (1..).zip(&state.turns).map(|(number, turn)| ListedTurn {
            number,
            words: turn.words.split("\n\n<file path=").next().unwrap_or_default().into(),
            time: turn.time,
            files: files.remove(&turn.id).unwrap_or_default(),
        });
        Ok(listed.collect())
    }

    /// Without a number, it is the last turn that changed something.
    pub async fn diff(&self, session: &Session, number: Option<usize>) -> Result<String> {
        let turn = number.map(|number| turn_id(session, number)).transpose()?;
        self.snapshots.with_past(session.journal.clone(), move |past| Ok(past.diff(turn))).await
    }

    /// Puts back the files of the last turn whose changes still stand, and tells the model.
    pub async fn undo(&self, session: &Session) -> Result<Restored> {
        let undone = self.snapshots.with_past(session.journal.clone(), |past| past.undo()).await?;
        let Some(undone) = undone else { return Ok(Restored::saying("There is nothing to undo.")) };
        self.tell(session, "The user undid your last changes to files.", &undone).await?;
        Ok(undone)
    }

    /// Goes back to just before the turn of this number.
    pub async fn rewind(
        &self,
        session: &Session,
        number: usize,
        Parts { files, history }: Parts,
    ) -> Result<Restored> {
        let turn = turn_id(session, number)?;
        if !files && !history {
            fail!("a rewind has to take back the files, the history, or both");
        }
        let _claim = session.claim()?;
        let journal = session.journal.clone();
        let mut restored =
            self.snapshots.with_past(journal, move |past| past.rewind(turn, files, history)).await?;
        if !history {
            self.tell(session, "The user took back your changes to these files.", &restored).await?;
        } else {
            self.change_history(session, Record::Rewind { turn }).await?;
            if !files || !restored.kept.is_empty() {
                let note = "The user took back later turns, but some files still have changes from those.";
                self.activations.tell(session, note.into()).await?;
            }
            restored.add_line(&format!("The conversation is back before turn {number}."));
        }
        if restored.summary.is_empty() {
            restored.add_line("No file had to change.");
        }
        Ok(restored)
    }

    /// Reverses the last undo or rewind that still stands.
    pub async fn redo(&self, session: &Session) -> Result<Restored> {
        let _claim = session.claim()?;
        let redone = self.snapshots.with_past(session.journal.clone(), |past| past.redo()).await?;
        let Some(Redone { mut files, history }) = redone else {
            return Ok(Restored::saying("There is nothing to redo."));
        };
        if history.is_some() && history.as_ref() == session.state().rewound.last() {
            self.change_history(session, Record::Redo {}).await?;
            files.add_line("The conversation is as it was before the rewind.");
            return Ok(files);
        }
        self.tell(session, "The user brought back changes to files that had been taken back.", &files)
            .await?;
        if history.is_some() {
            files.add_line("The conversation has gone on since the rewind, so it stays as it is.");
        } else if files.summary.is_empty() {
            files.add_line("No file had to change.");
        }
        Ok(files)
    }

    async fn tell(&self, session: &Session, what: &str, files: &Restored) -> Result<()> {
        if files.restored.is_empty() {
            return Ok(());
        }
        self.activations.tell(session, format!("{what}\n{}", files.summary)).await
    }

    /// The state is made again from the log, since compaction may have replaced what the history goes back to.
    async fn change_history(&self, session: &Session, record: Record) -> Result<()> {
        session.record([record])?;
        session.sync().await?;
        let log = self.sessions.folder.read(&session.name).await?;
        session.replace_state(
            unblock(move || Ok(State::replay(log.header.unwrap_or_default(), log.records))).await?,
        );
        self.activations.mirror(session).await;
        Ok(())
    }
}

fn turn_id(session: &Session, number: usize) -> Result<u64> {
    let turns = &session.state().turns;
    match number.checked_sub(1).and_then(|index| turns.get(index)) {
        Some(turn) => Ok(turn.id),
        None if turns.is_empty() => fail!("session {:?} has no turns", session.name),
        None => fail!("session {:?} has no turn {number}; its turns are 1 to {}", session.name, turns.len()),
    }
}
