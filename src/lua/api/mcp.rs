//! `selkie.mcp`: connections to MCP servers, and logins. lua/selkie/mcp.lua makes capabilities of them.

use std::rc::{Rc, Weak};
use std::time::Duration;

use mlua::{Function, Table, Value};
use rmcp::model::{ElicitRequestParams, ElicitResult};
use rmcp::transport::auth::AuthorizationSession;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::capability::Call;
use crate::error::{Context, Result};
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::host::Host;
use crate::lua::json::{self, Data};
use crate::mcp::{Client, Connection, Notice, Server, oauth};

const TIMEOUT: Duration = Duration::from_secs(60);

/// A connection, and the functions that see to what its server sends unasked.
struct Connected {
    connection: Connection,
    on_change: Option<Function>,
    on_question: Option<Function>,
}

pub fn define(selkie: &Module) -> Result<()> {
    let mcp = selkie.module("mcp")?;
    mcp.waiting("connect", connect)?.waiting("authorize", authorize)?;
    mcp.deferred("selkie.mcp", &["add", "load", "list", "login"])?;
    mcp.function("forget", |host, mut args| {
        oauth::forget(&args.take::<String>("url")?, &host.system.folders)
    })?;
    selkie.class("authorization")?.waiting("finish", async |_, mut args| {
        let (session, url): (Rc<AuthorizationSession>, String) = (args.this()?, args.take("url")?);
        session.handle_callback_url(&url).await.map(drop).context("the login")
    })?;

    let class = selkie.class("connection")?;
    class.waiting("call", call)?;
    class.waiting("tools", async |_, mut args| {
        let connection = &this(&mut args)?.connection;
        connection.request(connection.service.list_all_tools()).await.map(Data)
    })?;
    class.waiting("prompts", async |_, mut args| {
        let connection = &this(&mut args)?.connection;
        connection.request(connection.service.list_all_prompts()).await.map(Data)
    })?;
    class.waiting("prompt", async |_, mut args| {
        let (connection, params) = (&this(&mut args)?.connection, named_with_arguments(&mut args)?);
        connection.request(connection.service.get_prompt(params)).await.map(Data)
    })?;
    class.waiting("resources", async |_, mut args| {
        let connection = &this(&mut args)?.connection;
        connection.request(connection.service.list_all_resources()).await.map(Data)
    })?;
    class.waiting("templates", async |_, mut args| {
        let connection = &this(&mut args)?.connection;
        connection.request(connection.service.list_all_resource_templates()).await.map(Data)
    })?;
    class.waiting("read", async |_, mut args| {
        let (connection, uri) = (&this(&mut args)?.connection, args.take::<String>("uri")?);
        let params = rmcp::model::ReadResourceRequestParams::new(uri);
        connection.request(connection.service.read_resource(params)).await.map(Data)
    })?;
    class.function("info", |_, mut args| Ok(Data(this(&mut args)?.connection.service.peer_info())))?;
    class.function("closed", |_, mut args| Ok(this(&mut args)?.connection.is_closed()))?;
    class.function("close", |_, mut args| this(&mut args).map(|connected| connected.connection.close()))?;
    Ok(())
}

fn this(args: &mut Args) -> Result<Rc<Connected>> {
    args.this()
}

fn named_with_arguments<T: DeserializeOwned>(args: &mut Args) -> Result<T> {
    let (name, arguments) = (args.take::<String>("name")?, args.json("args")?);
    serde_json::from_value(json!({ "name": name, "arguments": arguments })).context("args")
}

async fn call(host: Rc<Host>, mut args: Args) -> Result<Data<rmcp::model::CallToolResult>> {
    let (connected, params) = (this(&mut args)?, named_with_arguments(&mut args)?);
    Call::note_change(&host.system.executor);
    let result = connected.connection.request(connected.connection.service.call_tool(params)).await;
    connected.catch_up(&host).await;
    result.map(Data)
}

async fn connect(host: Rc<Host>, mut args: Args) -> Result<Option<Table>> {
    let fields = args.options("server")?;
    let (on_change, on_question) = (fields.take("on_change")?, fields.take("on_question")?);
    let (client, notices) = Client::new(fields.seconds("timeout")?.unwrap_or(TIMEOUT));
    let argv = fields.list("argv")?;
    let mut server: Server = fields.rest()?;
    server.argv = argv;
    let Some(connection) = Connection::open(server, &client, &host.system).await? else { return Ok(None) };
    let connected = Rc::new(Connected { connection, on_change, on_question });
    host.system.executor.spawn(see_to_notices(host.clone(), Rc::downgrade(&connected), notices));
    host.vm.objects.make("connection", connected).map(Some)
}

async fn authorize(host: Rc<Host>, mut args: Args) -> Result<Table> {
    let request = args.options("request")?.rest()?;
    let session = Rc::new(oauth::begin(request, &host.system.folders).await?);
    let authorization = host.vm.objects.make("authorization", session.clone())?;
    authorization.raw_set("url", session.get_authorization_url())?;
    Ok(authorization)
}

async fn see_to_notices(host: Rc<Host>, connected: Weak<Connected>, mut notices: UnboundedReceiver<Notice>) {
    while let Some(notice) = notices.recv().await
        && let Some(connected) = connected.upgrade()
    {
        match notice {
            Notice::Changed => connected.catch_up(&host).await,
            Notice::Question(question, mut answer) => {
                let answered = tokio::select! {
                    answered = connected.answer(&host, &question) => answered,
                    () = answer.closed() => continue,
                };
                match answered {
                    Ok(result) => drop(answer.send(result)),
                    Err(error) => host.system.events.warn(error),
                }
            }
        }
    }
}

impl Connected {
    /// Tells Lua if a list has changed. A call does so before it returns, so that the next request knows.
    async fn catch_up(&self, host: &Host) {
        if let Some(on_change) = &self.on_change
            && self.connection.service.service().take_change()
            && let Err(error) = host.vm.call::<()>(on_change, ()).await
        {
            host.system.events.warn(error);
        }
    }

    async fn answer(&self, host: &Host, question: &ElicitRequestParams) -> Result<ElicitResult> {
        let mut answer = json!({ "action": "decline" });
        if let Some(on_question) = &self.on_question {
            let given: Value = host.vm.call(on_question, Data(question)).await?;
            answer = json::from_lua(&host.vm.lua()?, &given)?;
        }
        serde_json::from_value(answer).context("the answer to a server's question")
    }
}
