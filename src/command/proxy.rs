//! The HTTP proxy through which a command reaches other hosts. It does not look into TLS, so each program checks
//! certificates by the user's own settings.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HOST, HeaderMap, PROXY_AUTHORIZATION, TRANSFER_ENCODING};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use reqwest::{Body, Url};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use super::{Network, dial};
use crate::error::{Context, Error, Result};
use crate::process::sandbox::StopKind;

const MAX_CONNECTIONS: usize = 256;

/// Dropping the future ends all connections.
pub async fn serve(network: Option<&Network>) {
    let Some(network) = network else { return };
    let own = network.running.take_proxy().and_then(|listener| TcpListener::from_std(listener).ok());
    let Some(listener) = own else { return };
    let over = CancellationToken::new();
    let (mut connections, _ends_tunnels) = (FuturesUnordered::new(), over.drop_guard_ref());
    loop {
        tokio::select! {
            Some(()) = connections.next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, _)) => connections.push(connection(network, stream, &over)),
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            },
        }
    }
}

async fn connection(network: &Network, stream: TcpStream, over: &CancellationToken) {
    let _ = stream.set_nodelay(true);
    let service = hyper::service::service_fn(|request| async {
        Ok::<_, Infallible>(respond(network, request, over).await.unwrap_or_else(failure))
    });
    // A vectored write to a client that has gone would raise SIGPIPE on the host's thread.
    let mut server = hyper::server::conn::http1::Builder::new();
    let _ = server
        .writev(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await;
}

async fn respond(
    network: &Network,
    request: Request<Incoming>,
    over: &CancellationToken,
) -> Result<Response<Body>> {
    let is_tunnel = request.method() == Method::CONNECT;
    let target = if is_tunnel { format!("https://{}", request.uri()) } else { request.uri().to_string() };
    let url = Url::parse(&target).context("this is a proxy, and needs a whole URL")?;
    let addresses = network.approve(&url).await?;
    let answer = async {
        if !is_tunnel {
            return forward(network.http.client_for(&url, &addresses)?, &url, request).await;
        }
        let mut far = dial::connect(&network.http, &url, &addresses).await?;
        tokio::spawn(over.clone().run_until_cancelled_owned(async move {
            if let Ok(near) = hyper::upgrade::on(request).await {
                let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut far).await;
            }
        }));
        Ok(Response::default())
    };
    let note = |error: &Error| {
        network.running.observer.note(StopKind::Unreachable, format!("{}: {error}", url.authority()))
    };
    answer.await.inspect_err(note)
}

async fn forward(client: reqwest::Client, url: &Url, request: Request<Incoming>) -> Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    remove_own_headers(&mut head.headers);
    // The host that was judged is the URL's.
    head.headers.remove(HOST);
    let sent =
        client.request(head.method, url.clone()).headers(head.headers).body(Body::wrap(body)).send().await;
    let mut response = Response::from(sent.map_err(|error| Error::new(Error::root_cause(&error)))?);
    remove_own_headers(response.headers_mut());
    Ok(response)
}

/// Those that are about one connection, and so are not passed on.
fn remove_own_headers(headers: &mut HeaderMap) {
    for name in [
        CONNECTION.as_str(),
        PROXY_AUTHORIZATION.as_str(),
        TRANSFER_ENCODING.as_str(),
        "proxy-connection",
        "keep-alive",
    ] {
        headers.remove(name);
    }
}

fn failure(error: Error) -> Response<Body> {
    let mut response = Response::new(Body::from(format!("Selkie's proxy: {error}\n")));
    *response.status_mut() =
        if let Error::Refused(..) = error { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY };
    response
}
