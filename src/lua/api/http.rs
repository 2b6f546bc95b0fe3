//! `selkie.http`: requests, downloads, and requests that the gate follows from hop to hop.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use mlua::{BString, Table, Value};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Method, Response, Url};
use serde::Deserialize;

use crate::capability::Call;
use crate::error::{Context, Error, Result, fail};
use crate::event::EventKind;
use crate::executor::unblock;
use crate::files::Draft;
use crate::gate::approved_client;
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::host::Host;
use crate::lua::json;

const MAX_REDIRECTS: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    method: Option<String>,
    headers: BTreeMap<String, String>,
    query: BTreeMap<String, serde_json::Value>,
    limit: usize,
    /// Where the body goes instead of into memory.
    to: Option<PathBuf>,
    gated: bool,
    direct: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            method: None,
            headers: BTreeMap::new(),
            query: BTreeMap::new(),
            limit: 32 << 20,
            to: None,
            gated: false,
            direct: false,
        }
    }
}

pub fn define(selkie: &Module) -> Result<()> {
    let http = selkie.module("http")?;
    http.waiting("request", request)?;
    super::server::define(selkie, &http)
}

async fn request(host: Rc<Host>, mut args: Args) -> Result<Table> {
    let url: String = args.take("url")?;
    let mut url = Url::parse(&url).map_err(|error| args.bad("url", error))?;
    let fields = args.options("options")?;
    let (body, data, timeout) =
        (fields.take::<Option<BString>>("body")?, fields.take::<Value>("json")?, fields.seconds("timeout")?);
    let options: Options = fields.rest()?;
    for (name, value) in &options.query {
        url.query_pairs_mut()
            .append_pair(name, &value.as_str().map_or_else(|| value.to_string(), String::from));
    }
    let mut headers = crate::http::headers(&options.headers)?;
    let mut body = body.map(Vec::from);
    if !data.is_nil() {
        body = Some(
            json::from_lua(&args.lua, &data).map_err(|error| args.bad("json", error))?.to_string().into(),
        );
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
    }
    let method =
        options.method.as_deref().unwrap_or(if body.is_some() { "POST" } else { "GET" }).to_uppercase();
    let method = Method::from_bytes(method.as_bytes()).map_err(|error| args.bad("method", error))?;

    let timeout = timeout.unwrap_or(TIMEOUT);
    let origin = url.origin().ascii_serialization();
    let mut response = follow(&host, Hop { url, method, headers, body }, &options, timeout).await?;
    let result = args.lua.create_table()?;
    let headers =
        response.headers().iter().map(|(name, value)| (name.as_str(), BString::from(value.as_bytes())));
    result.raw_set("headers", args.lua.create_table_from(headers)?)?;
    result.raw_set("status", response.status().as_u16())?;
    result.raw_set("success", response.status().is_success())?;
    result.raw_set("url", response.url().as_str())?;
    if let Some(path) = options.to.as_ref().filter(|_| response.status().is_success()) {
        download(&host, response, &host.system.folders.resolve(path), timeout).await.context(origin)?;
        return Ok(result);
    }
    let mut bytes = Vec::new();
    let reading = async {
        while let Some(chunk) = response.chunk().await.map_err(cause)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > options.limit {
                fail!("the response {}", crate::files::too_large(options.limit as u64));
            }
        }
        Ok(())
    };
    within(timeout, reading).await.context(origin)?;
    let kind = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|kind| kind.to_str().ok())
        .unwrap_or_default()
        .to_lowercase();
    let label = kind.split_once("charset=").map(|(_, label)| label.trim_matches(['"', ';', ' ']));
    if let Some(encoding) = label.and_then(|label| encoding_rs::Encoding::for_label(label.as_bytes())) {
        bytes = encoding.decode(&bytes).0.into_owned().into();
    }
    result.raw_set("body", BString::from(bytes))?;
    Ok(result)
}

struct Hop {
    url: Url,
    method: Method,
    headers: HeaderMap,
    body: Option<Vec<u8>>,
}

async fn follow(host: &Host, mut hop: Hop, options: &Options, timeout: Duration) -> Result<Response> {
    let first = hop.url.origin();
    for _ in 0..=MAX_REDIRECTS {
        let client = if options.gated {
            let Some(call) = Call::current(&host.system.executor) else {
                fail!("a gated request can be made only inside a tool");
            };
            approved_client(&host.agent.gate, &host.system.http, &hop.url, &call.cleared, call.origin.asker())
                .await?
        } else {
            host.system.http.client(options.direct)?
        };
        if hop.method != Method::GET {
            Call::note_change(&host.system.executor);
        }
        let mut request = client.request(hop.method.clone(), hop.url.clone()).headers(hop.headers.clone());
        if let Some(body) = &hop.body {
            request = request.body(body.clone());
        }
        let sending = async { request.send().await.map_err(cause) };
        let response = within(timeout, sending).await.context(hop.url.origin().ascii_serialization())?;
        let location =
            response.headers().get(LOCATION).and_then(|location| hop.url.join(location.to_str().ok()?).ok());
        let (status @ (301..=303 | 307 | 308), Some(location)) = (response.status().as_u16(), location)
        else {
            return Ok(response);
        };
        if status <= 303 && hop.method != Method::HEAD {
            (hop.method, hop.body) = (Method::GET, None);
        }
        // Any header may hold a key.
        if location.origin() != hop.url.origin() {
            hop.headers.clear();
        }
        hop.url = location;
    }
    fail!("{}: more than {MAX_REDIRECTS} redirects", first.ascii_serialization())
}

/// The file appears only when it is whole. `timeout` bounds each silence, not the download.
async fn download(host: &Host, mut response: Response, path: &Path, timeout: Duration) -> Result<()> {
    Call::note_change(&host.system.executor);
    let (label, path) = (path.file_name().unwrap_or_default().to_string_lossy(), path.to_owned());
    let mut draft = unblock(move || Draft::of(&path)).await?;
    let (mut done, total) = (0, response.content_length());
    while let Some(chunk) = within(timeout, async { response.chunk().await.map_err(cause) }).await? {
        done += chunk.len() as u64;
        draft = unblock(move || draft.write(&chunk).map(|()| draft)).await?;
        if let Some(total) = total {
            host.system.events.emit(None, EventKind::Progress { label: label.to_string(), done, total });
        }
    }
    host.system.files.publish(draft, super::fs::begin_change(host)).await
}

async fn within<T>(timeout: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Err(Error::new(format!("timed out after {} s", timeout.as_secs_f64())));
    tokio::time::timeout(timeout, work).await.unwrap_or_else(late)
}

/// The URL is left out, because its path or query may hold a token.
fn cause(error: reqwest::Error) -> Error {
    Error::new(Error::root_cause(&error.without_url()))
}
