//! A run's requests and answers in a file, from which the run can be played again without a model.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::outline::{Outline, Request};
use crate::error::{Context, Error, Result, fail};
use crate::executor::{locked, unblock};
use crate::folders::Folders;
use crate::model::{Api, Assistant, Block, Model, Provider, Reveal};
use crate::session::Varies;
use crate::{files, text};

const VERSION: u64 = 1;
const HEADER_KEY: &str = "selkie_recording";
const MAX_BYTES: u64 = 1 << 30;
/// A shorter value is a placeholder, and could be any word of a message.
const MIN_SECRET_BYTES: usize = 8;
const HIDDEN: &str = "[hidden]";
/// Stands for a reply's own `{{`, which could otherwise be taken for the start of a stand-in.
const OWN_BRACES: &str = "{{}}";
const MAX_DIFF_BYTES: usize = 3000;

/// One line of the file.
#[derive(Serialize, Deserialize)]
struct Exchange {
    model: RecordedModel,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<String>,
    request: String,
    reply: Value,
}

/// All of a model that shapes its requests.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RecordedModel {
    id: String,
    api: Api,
    reveal: Reveal,
    window: Option<u64>,
}

/// The texts that a recording holds only by a stand-in: folders, so that it plays anywhere, and keys.
struct StandIns {
    folders: Vec<(String, &'static str)>,
    secrets: Vec<String>,
}

pub struct Recorder {
    path: PathBuf,
    /// Opened at the first answer, so that a run which never gets that far leaves an earlier recording as it was.
    file: Arc<Mutex<Option<File>>>,
    stand_ins: StandIns,
}

pub struct Replay {
    path: PathBuf,
    /// Equal requests get their answers in the order in which they were recorded.
    replies: RefCell<HashMap<Outline, VecDeque<Value>>>,
    models: Vec<RecordedModel>,
    stand_ins: StandIns,
}

impl StandIns {
    fn new(folders: &Folders) -> Self {
        let named = [
            (&folders.workspace, "{{workspace}}"),
            (&folders.data, "{{data}}"),
            (&folders.config, "{{config}}"),
            (&folders.home, "{{home}}"),
        ];
        let named = named.into_iter().filter(|(path, _)| path.parent().is_some());
        let mut folders: Vec<_> =
            named.map(|(path, name)| (path.to_string_lossy().into_owned(), name)).collect();
        folders.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let secrets =
            variables.filter(|(name, value)| is_secret(name, value)).map(|(_, value)| value).collect();
        Self { folders, secrets }
    }

    fn put_in(&self, mut text: String, model: &Model) -> String {
        let (key, headers) = (model.known_key(), model.provider.headers.iter());
        let headers = headers.filter(|(name, value)| is_secret(name, value));
        // A header's value may begin with a scheme, such as `Bearer`.
        let headers = headers.filter_map(|(_, value)| value.split(' ').next_back());
        let secrets = self.secrets.iter().map(String::as_str).chain(key.as_deref()).chain(headers);
        for secret in secrets.map(str::trim).filter(|secret| secret.len() >= MIN_SECRET_BYTES) {
            text = text.replace(secret, HIDDEN);
        }
        self.folders.iter().fold(text, |text, (path, name)| replace_path(&text, path, name))
    }

    fn take_out(&self, text: &str) -> String {
        let with_paths = |piece: &str| {
            self.folders.iter().fold(piece.into(), |text: String, (path, name)| text.replace(name, path))
        };
        text.split(OWN_BRACES).map(with_paths).collect::<Vec<_>>().join("{{")
    }

    /// Line endings do not count, since git may change them in the files that tools read.
    fn outline(&self, request: &Request) -> Outline {
        request.outline(Varies::Machine, |text| self.put_in(text, request.model).replace("\r\n", "\n"))
    }
}

/// Whether a variable or a header holds a secret. It may also name the file that does, or hold a word of its own
/// name, as in `POSTGRES_PASSWORD=postgres`.
fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let names_file = value.starts_with('/') && Path::new(value).exists();
    let is_credential =
        files::secret::names_credential(&name) || name.ends_with("authorization") || name == "cookie";
    is_credential && !names_file && !name.contains(&value.to_lowercase())
}

impl Recorder {
    /// Replaces an earlier recording, but no other file.
    pub fn create(path: &Path, folders: &Folders) -> Result<Self> {
        let earlier = files::read_if_present(path)?.unwrap_or_default();
        if !earlier.is_empty() && version_of(&text::decode(&earlier)).is_none() {
            fail!("{}: exists and is not a recording, so it is not overwritten", path.display());
        }
        if earlier.is_empty() {
            start_file(path)?;
        }
        Ok(Self { path: path.into(), file: Arc::default(), stand_ins: StandIns::new(folders) })
    }

    pub async fn add(&self, request: &Request<'_>, reply: &Assistant) -> Result<()> {
        let (Outline { after, text }, model) = (self.stand_ins.outline(request), request.model);
        // What only the provider can read is of no use without it.
        let mut reply = reply.clone();
        reply.blocks.retain(|block| !matches!(block, Block::Opaque(_)));
        let reply =
            map_strings(json!(reply), &|text| self.stand_ins.put_in(text.replace("{{", OWN_BRACES), model));
        let Provider { api, reveal, context_window: window, .. } = model.provider;
        let model = RecordedModel { id: model.id.clone(), api, reveal, window };
        let line = format!("{}\n", json!(Exchange { model, after, request: text, reply }));
        let (file, path) = (self.file.clone(), self.path.clone());
        unblock(move || {
            let mut slot = locked(&file);
            let file = slot.take().map_or_else(|| start_file(&path), Ok)?;
            slot.insert(file).write_all(line.as_bytes()).at(&path)
        })
        .await
    }
}

impl Replay {
    pub fn open(path: &Path, folders: &Folders) -> Result<Self> {
        let text = text::decode(&files::read(path, MAX_BYTES)?);
        match version_of(&text) {
            Some(VERSION) => {}
            Some(version) => fail!("{}: has version {version}, which needs a newer Selkie", path.display()),
            None => fail!("{}:1: is not a recording; `--record FILE` makes one", path.display()),
        }
        let (mut replies, mut models) = (HashMap::<_, VecDeque<_>>::new(), Vec::new());
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).skip(1) {
            let Exchange { model, after, request, reply } =
                serde_json::from_str(line).context(format_args!("{}:{number}", path.display()))?;
            if !models.contains(&model) {
                models.push(model);
            }
            replies.entry(Outline { after, text: request }).or_default().push_back(reply);
        }
        Ok(Self { path: path.into(), replies: replies.into(), models, stand_ins: StandIns::new(folders) })
    }

    /// Stand-ins for the recorded models, in the order of their first answers. They need no key and no server.
    pub fn models(&self) -> Result<Vec<Rc<Model>>> {
        let stand_in = |RecordedModel { id, api, reveal, window }: RecordedModel| {
            let (provider, name) = id.split_once('/').unwrap_or((&id, ""));
            let base_url = "http://recording.invalid".into();
            let provider = Provider {
                name: provider.into(),
                base_url,
                api,
                reveal,
                context_window: window,
                ..Provider::default()
            };
            Model::new(provider, name, None).map(Rc::new)
        };
        self.models.iter().cloned().map(stand_in).collect()
    }

    pub fn answer(&self, request: &Request) -> Result<Assistant> {
        let outline = self.stand_ins.outline(request);
        let reply = self.replies.borrow_mut().get_mut(&outline).and_then(VecDeque::pop_front);
        let reply = reply.ok_or_else(|| self.mismatch(&outline))?;
        serde_json::from_value(map_strings(reply, &|text| self.stand_ins.take_out(&text))).at(&self.path)
    }

    /// Shows how the request differs from the unused one that is most like it.
    fn mismatch(&self, outline: &Outline) -> Error {
        let (replies, path) = (self.replies.borrow(), self.path.display());
        if replies.contains_key(outline) {
            return Error::new(format!("{path}: this request is made more often than it was recorded"));
        }
        let likeness = |other: &&Outline| {
            let (ours, theirs) = (outline.text.as_bytes(), other.text.as_bytes());
            let start = ours.iter().zip(theirs).take_while(|(a, b)| a == b).count();
            let end = ours.iter().rev().zip(theirs.iter().rev()).take_while(|(a, b)| a == b).count();
            (other.after == outline.after, start + end)
        };
        let unused = replies.iter().filter(|(_, left)| !left.is_empty()).map(|(other, _)| other);
        let difference = match unused.max_by_key(likeness) {
            Some(closest) if closest.after == outline.after => {
                format!(
                    "It differs from the closest (-) like this (+):\n{}",
                    files::diff(&closest.text, &outline.text)
                )
            }
            _ => format!("The recorded conversation does not go on to this:\n{}", outline.text),
        };
        Error::new(format!(
            "{path}: this request was not recorded. {}",
            text::clip(difference.trim_end(), MAX_DIFF_BYTES)
        ))
    }
}

/// Writes the header, and opens the file to add to it.
fn start_file(path: &Path) -> Result<File> {
    files::write(path, format!("{}\n", json!({ HEADER_KEY: VERSION })).as_bytes())?;
    File::options().append(true).open(path).at(path)
}

fn version_of(recording: &str) -> Option<u64> {
    serde_json::from_str::<Value>(recording.trim_start().lines().next()?).ok()?[HEADER_KEY].as_u64()
}

/// Replaces a folder's path, but not a longer name that holds it.
fn replace_path(text: &str, path: &str, stand_in: &str) -> String {
    let is_in_name = |next: char| next.is_alphanumeric() || "_-".contains(next);
    let (mut replaced, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(path) {
        if !text[at + path.len()..].starts_with(is_in_name) && !text[..at].ends_with(is_in_name) {
            replaced.extend([&text[copied..at], stand_in]);
            copied = at + path.len();
        }
    }
    replaced + &text[copied..]
}

fn map_strings(value: Value, change: &impl Fn(String) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.into_iter().map(|item| map_strings(item, change)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, field)| (name, map_strings(field, change))).collect()
        }
        other => other,
    }
}
