//! The parsers that are Selkie's own, opened up for property tests and fuzzing. Not part of the API.

use serde_json::{Value, json};

use crate::files::{Change, Edit, Replacement};
use crate::model::{Api, Delta, Quirks, Stream};
use crate::skill::{Origin, Skill};

/// The streamed text and the reply, or the failure, for a response that arrives in these pieces.
pub fn stream<'a>(api: Api, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<(String, Value), String> {
    let (mut stream, mut text) = (Stream::new(api, &Quirks::default()), String::new());
    let mut emit = |delta| {
        if let Delta::Text(more) = delta {
            text.push_str(&more);
        }
    };
    let fed = pieces.into_iter().try_for_each(|piece| stream.feed(piece, &mut emit));
    let reply = fed.and_then(|()| stream.finish(&mut emit)).map_err(|failure| failure.message)?;
    Ok((text, json!(reply)))
}

/// A SKILL.md's name and description, after reading all else of it too.
pub fn skill(bytes: &[u8]) -> crate::Result<(String, String)> {
    let skill = Skill::new(crate::text::decode(bytes).into(), "folder/SKILL.md".into(), Origin::User)?;
    let _ =
        (crate::skill::lint::frontmatter(&skill), crate::declaration::declared_by(&skill), skill.triggers());
    Ok((skill.name, skill.description))
}

/// The commands that a shell script runs, directly or not, or `None` if that cannot be told.
pub fn commands(source: &str) -> Option<Vec<Vec<String>>> {
    let script = crate::gate::shell::parse(source);
    (!script.unclear).then(|| [script.commands, script.wrapped].concat())
}

/// The history that a session's log resumes into.
pub fn log(bytes: &[u8]) -> crate::Result<Vec<Value>> {
    let contents = crate::session::log::read(bytes, "log".as_ref())?;
    let state = crate::session::State::replay(contents.header.unwrap_or_default(), contents.records);
    Ok(state.messages.iter().map(|message| message.outline()).collect())
}

/// How many rows a CSV file has.
pub fn csv(bytes: &[u8]) -> crate::Result<usize> {
    let file = std::io::Cursor::new(bytes.to_vec());
    let (mut reader, mut count) = (crate::csv::Reader::new(file, "csv".as_ref(), Default::default())?, 0);
    while let rows @ 1.. = reader.batch()?.len() {
        count += rows;
    }
    Ok(count)
}

/// A file's content after an edit, which may match only loosely.
pub fn edit(content: &[u8], old: &str, new: &str) -> crate::Result<Vec<u8>> {
    let change = Change::Replace(vec![Replacement { old: old.into(), new: new.into(), all: false }]);
    Ok(Edit { name: "file".into(), change, may_quote: true }.apply(content)?.0)
}

/// The names and values in a secret file, which are masked in a command's output.
pub fn secret(bytes: &[u8]) -> Vec<(String, String)> {
    crate::files::mask::values_in(bytes)
}
