//! Which of a log's records still stand. A rewind is appended like any other record, so nothing is ever removed.

use super::record::Record;
use crate::model::{Message, Usage};

#[derive(Default)]
pub struct Standing {
    pub records: Vec<Record>,
    /// The turns that were rewound to since the last one began, which a redo can bring back. The latest is last.
    pub rewound: Vec<u64>,
    /// What the whole log has used, which a rewind does not give back.
    pub usage: Usage,
}

impl Standing {
    pub fn of(log: Vec<Record>) -> Self {
        let (mut all, mut taken_back) = (Self::default(), Vec::new());
        for record in log {
            all.count(&record);
            match record {
                Record::Rewind { turn } => {
                    let begins_it =
                        |record: &Record| matches!(record, Record::Turn { id, .. } if *id == turn);
                    let at = all.records.iter().rposition(begins_it).unwrap_or(all.records.len());
                    taken_back.push((turn, at, all.records.split_off(at)));
                }
                Record::Redo {} => {
                    if let Some((_, at, records)) = taken_back.pop() {
                        all.records.truncate(at);
                        all.records.extend(records);
                    }
                }
                record => {
                    if let Record::Turn { .. } = record {
                        taken_back.clear();
                    }
                    all.records.push(record);
                }
            }
        }
        all.rewound = taken_back.into_iter().map(|(turn, ..)| turn).collect();
        all
    }

    fn count(&mut self, record: &Record) {
        match (record, record.as_message().map(|message| &**message)) {
            (_, Some(Message::Assistant(reply))) => self.usage += reply.usage,
            (Record::Compaction { usage, .. }, _) => self.usage += *usage,
            (Record::Fork { .. }, _) => self.usage = Usage::default(),
            _ => {}
        }
    }
}
