//! `selkie.mcp`: connections to MCP servers, on rmcp. lua/selkie/mcp.lua makes capabilities of them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mlua::{Function, Table};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient, ServiceExt};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Notify;

use crate::capability::Call;
use crate::error::{Context, Error, Result};
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::host::Host;
use crate::lua::json::Data;
use crate::process::output::Output;
use crate::process::{self, Group};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_MESSAGE: usize = 64 << 20;
/// What is kept of a server's standard error, to explain its death.
const LAST_WORDS: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Server {
    url: Option<String>,
    headers: BTreeMap<String, String>,
    env: BTreeMap<String, String>,
    cwd: Option<std::path::PathBuf>,
}

#[derive(Clone)]
struct Client {
    changed: Arc<Notify>,
    stale: Arc<AtomicBool>,
    progressed: Arc<Notify>,
    stderr: Arc<Mutex<Output>>,
    timeout: Duration,
}

impl ClientHandler for Client {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.stale.store(true, Ordering::Relaxed);
        self.changed.notify_one();
    }

    async fn on_progress(
        &self,
        _: rmcp::model::ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.progressed.notify_waiters();
    }

    fn get_info(&self) -> rmcp::model::ClientConfig {
        let mut info = rmcp::model::ClientConfig::default();
        info.client_info = rmcp::model::Implementation::new("selkie", env!("CARGO_PKG_VERSION"));
        info
    }
}

struct Connection {
    service: RunningService<RoleClient, Client>,
    on_change: Option<Function>,
    _process: Option<Group>,
}

pub fn define(selkie: &Module) -> Result<()> {
    selkie.module("mcp")?.waiting("connect", connect)?.deferred("selkie.mcp", &["add", "load"])?;
    let class = selkie.class("connection")?;
    class.waiting("tools", async |_, mut args| {
        let connection = this(&mut args)?;
        connection.service.service().patiently(connection.service.list_all_tools()).await.map(Data)
    })?;
    class.waiting("call", async |host, mut args| {
        let (connection, name, arguments) =
            (this(&mut args)?, args.take::<String>("name")?, args.json("args")?);
        let params =
            serde_json::from_value(json!({ "name": name, "arguments": arguments })).context("args")?;
        Call::note_change(&host.system.executor);
        let result = connection.service.service().patiently(connection.service.call_tool(params)).await;
        connection.catch_up(&host).await;
        result.map(Data)
    })?;
    class.function("closed", |_, mut args| {
        let connection = this(&mut args)?;
        Ok(connection.service.is_closed() || connection.service.is_transport_closed())
    })?;
    Ok(())
}

fn this(args: &mut Args) -> Result<Rc<Connection>> {
    args.this()
}

async fn connect(host: Rc<Host>, mut args: Args) -> Result<Table> {
    let fields = args.options("server")?;
    let (argv, on_change) = (fields.list::<String>("argv")?, fields.take("on_change")?);
    let timeout = fields.seconds("timeout")?.unwrap_or(TIMEOUT);
    let Server { url, headers, env, cwd } = fields.rest()?;
    let system = &host.system;
    let client = Client {
        changed: Arc::default(),
        stale: Arc::default(),
        progressed: Arc::default(),
        stderr: Arc::new(Output::new(LAST_WORDS).into()),
        timeout,
    };
    let (service, process) = if let Some(url) = url {
        let headers = crate::http::headers(&headers)?
            .iter()
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
        let transport = StreamableHttpClientTransport::with_client(system.http.client(false)?, config);
        (client.patiently(client.clone().serve(transport)).await?, None)
    } else {
        // A server is someone else's program, so it gets only the keys that it is given.
        let keyless = system.sandbox.unconfined().without_credentials();
        let options = process::Options { env, cwd: cwd.unwrap_or_default(), ..Default::default() };
        let program = process::Program::new(argv, &options, &system.folders, keyless.plain_launch())?;
        let (input, output, errors) = (process::outgoing()?, process::incoming()?, process::incoming()?);
        let streams = [input.0, output.1, errors.1];
        let group =
            system.processes.spawn(false, |supervisor| Ok(supervisor.adopt(program.start(streams)?))).await?;
        let kept = client.stderr.clone();
        let keep = move |bytes: &[u8]| kept.lock().into_iter().for_each(|mut kept| kept.push(bytes));
        tokio::spawn(process::pump(Some(errors.0), group.ended(), keep));
        let transport = AsyncRwTransport::new_client(output.0, input.1).with_max_line_length(MAX_MESSAGE);
        // On the I/O thread, writing to a server that has died raises no SIGPIPE.
        let handshake = tokio::spawn(client.clone().serve(transport));
        (
            client
                .patiently(async {
                    handshake.await.context("the handshake")?.map_err(|e| Error::new(Error::root_cause(&e)))
                })
                .await?,
            Some(group),
        )
    };
    let connection = Rc::new(Connection { service, on_change, _process: process });
    let (watched, owner) = (Rc::downgrade(&connection), host.clone());
    host.system.executor.spawn(async move {
        loop {
            client.changed.notified().await;
            let Some(connection) = watched.upgrade() else { break };
            connection.catch_up(&owner).await;
        }
    });
    host.vm.objects.make("connection", connection)
}

impl Connection {
    /// Tells Lua if the list of tools has changed. A call does so before it returns, so the next request knows.
    async fn catch_up(&self, host: &Host) {
        if let Some(on_change) = &self.on_change
            && self.service.service().stale.swap(false, Ordering::Relaxed)
            && let Err(error) = host.vm.call::<()>(on_change, ()).await
        {
            host.system.events.warn(error);
        }
    }
}

impl Client {
    /// Waits for an answer for as long as the server reports progress.
    async fn patiently<T, E: std::error::Error + 'static>(
        &self,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let silence = async {
            while tokio::time::timeout(self.timeout, self.progressed.notified()).await.is_ok() {}
            None
        };
        let reason = match futures_lite::future::or(async { Some(request.await) }, silence).await {
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(error)) => Error::root_cause(&error),
            None => return Err(Error::new(format!("timed out after {} s", self.timeout.as_secs_f64()))),
        };
        // A dying server's last words may be a moment behind its closed pipe.
        tokio::time::sleep(Duration::from_millis(20)).await;
        let said = self.stderr.lock().map(|kept| kept.since(0, true).0).unwrap_or_default();
        Err(Error::new(match String::from_utf8_lossy(&said).trim() {
            "" => reason,
            said => format!("{reason}; the server's last words: {said}"),
        }))
    }
}
