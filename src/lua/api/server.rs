//! `selkie.http.serve`: a small HTTP server on the loopback address, for webhooks and tests.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use mlua::{BString, Function, Table};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use crate::error::{Context, Result};
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::host::Host;

const MAX_BODY: usize = 16 << 20;
const MAX_CONNECTIONS: usize = 256;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub fn define(selkie: &Module, http: &Module) -> Result<()> {
    http.waiting("serve", serve)?;
    let class = selkie.class("server")?;
    class.function("stop", |_, mut args| args.this().map(|stop: CancellationToken| stop.cancel()))?;
    class.closes_with("stop")
}

async fn serve(host: Rc<Host>, mut args: Args) -> Result<Table> {
    let (port, handler): (u16, Option<Function>) = (args.take("port")?, args.take("handler")?);
    let listener =
        TcpListener::bind(("127.0.0.1", port)).await.context(format_args!("cannot listen on port {port}"))?;
    let (address, stop) = (listener.local_addr().context("cannot listen")?, CancellationToken::new());
    let server = host.vm.objects.make("server", stop.clone())?;
    server.raw_set("port", address.port())?;
    server.raw_set("url", format!("http://{address}"))?;
    // Without a handler this only finds a free port.
    let Some(handler) = handler else { return Ok(server) };
    let owner = host.clone();
    host.system.executor.spawn(async move {
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(_) = connections.next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => {
                        let connection = connection(owner.clone(), handler.clone(), stream);
                        connections.push(owner.system.executor.start(connection));
                    }
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
            }
        }
    });
    Ok(server)
}

async fn connection(host: Rc<Host>, handler: Function, stream: TcpStream) -> Result<()> {
    let _ = stream.set_nodelay(true);
    let service = hyper::service::service_fn(|request| async {
        respond(&host, &handler, request).await.or_else(|error| {
            host.system.events.warn(format!("an HTTP handler failed: {error}"));
            Response::builder().status(500).body(Full::default())
        })
    });
    // A vectored write to a client that has gone would raise SIGPIPE on the host's thread.
    let mut server = hyper::server::conn::http1::Builder::new();
    server
        .writev(false)
        .timer(TokioTimer::new())
        .serve_connection(TokioIo::new(stream), service)
        .await
        .context("a connection")
}

async fn respond(
    host: &Host,
    handler: &Function,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let Ok(Ok(body)) = tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY).collect()).await
    else {
        return Response::builder().status(413).body(Full::default()).context("the response");
    };
    let lua = host.vm.lua()?;
    let fields = [
        ("method", head.method.as_str()),
        ("path", head.uri.path()),
        ("query", head.uri.query().unwrap_or_default()),
    ];
    let request = lua.create_table_from(fields)?;
    let headers = head.headers.iter().map(|(name, value)| (name.as_str(), BString::from(value.as_bytes())));
    request.raw_set("headers", lua.create_table_from(headers)?)?;
    request.raw_set("body", BString::from(&body.to_bytes()[..]))?;
    let answer =
        host.vm.call::<Option<Table>>(handler, request).await?.map_or_else(|| lua.create_table(), Ok)?;
    let mut response = Response::builder().status(answer.get::<Option<u16>>("status")?.unwrap_or(200));
    for (name, value) in
        answer.get::<Option<std::collections::BTreeMap<String, String>>>("headers")?.unwrap_or_default()
    {
        response = response.header(name, value);
    }
    let body = answer.get::<Option<BString>>("body")?.unwrap_or_default();
    response.body(Vec::from(body).into()).context("the response")
}
