//! Starts or reaches a server, and makes requests of it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::auth::AuthError;
use rmcp::transport::streamable_http_client::{AuthRequiredError, StreamableHttpClientTransportConfig};
use rmcp::{RoleClient, ServiceError, ServiceExt};
use serde::Deserialize;

use super::{Client, oauth, sse};
use crate::error::{Context, Result, fail};
use crate::process::{self, Group};
use crate::system::System;

const MAX_MESSAGE: usize = 64 << 20;

type Service = RunningService<RoleClient, Client>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    #[serde(skip)]
    pub argv: Vec<String>,
    url: Option<String>,
    /// Whether the URL speaks the older transport of HTTP with server-sent events.
    sse: bool,
    headers: BTreeMap<String, String>,
    env: BTreeMap<String, String>,
    cwd: Option<PathBuf>,
}

pub struct Connection {
    pub service: Service,
    _process: Option<Group>,
}

impl Connection {
    /// Gives nothing if the server wants a login.
    pub async fn open(server: Server, client: &Client, system: &System) -> Result<Option<Self>> {
        match &server.url {
            Some(url) => {
                Ok(reach(url, &server, client, system).await?.map(|service| Self { service, _process: None }))
            }
            None => Self::start(server, client, system).await.map(Some),
        }
    }

    async fn start(server: Server, client: &Client, system: &System) -> Result<Self> {
        // A server is someone else's program, so it gets only the keys that it is given.
        let keyless = system.sandbox.unconfined().without_credentials();
        let options =
            process::Options { env: server.env, cwd: server.cwd.unwrap_or_default(), ..Default::default() };
        let program = process::Program::new(server.argv, &options, &system.folders, keyless.plain_launch())?;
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
        match client.patiently(handshake).await?.context("the handshake")? {
            Ok(service) => Ok(Self { service, _process: Some(group) }),
            Err(error) => Err(client.explain(&error).await),
        }
    }

    pub async fn request<T>(&self, request: impl Future<Output = Result<T, ServiceError>>) -> Result<T> {
        let client = self.service.service();
        match client.patiently(request).await? {
            Ok(answer) => Ok(answer),
            Err(ServiceError::TransportSend(error)) if wants_login(&*error.error) => {
                // The next use connects anew, and that offers the login.
                self.close();
                fail!("its login has ended");
            }
            Err(error) => Err(client.explain(&error).await),
        }
    }

    pub fn close(&self) {
        self.service.cancellation_token().cancel();
    }

    pub fn is_closed(&self) -> bool {
        self.service.is_closed() || self.service.is_transport_closed()
    }
}

/// A refresh also fails when the server has forgotten the client, and only a new login mends that.
fn wants_login(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |error| error.source()).any(|cause| {
        cause.is::<AuthRequiredError>()
            || matches!(cause.downcast_ref(), Some(AuthError::TokenRefreshFailed(_)))
    })
}

async fn reach(url: &str, server: &Server, client: &Client, system: &System) -> Result<Option<Service>> {
    let (http, headers) = (system.http.same_origin_client()?, crate::http::headers(&server.headers)?);
    let has_own_key = headers.contains_key(reqwest::header::AUTHORIZATION);
    let login = if has_own_key {
        None
    } else {
        client.patiently(oauth::resume(url, &http, &system.folders)).await??
    };
    let handshake = async {
        if server.sse {
            let Some(transport) = sse::Transport::open(url, http, headers, login).await? else {
                return Ok(None);
            };
            return Ok::<_, crate::error::Error>(Some(client.clone().serve(transport).await));
        }
        let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
        Ok(Some(match login {
            Some(login) => {
                client.clone().serve(StreamableHttpClientTransport::with_client(login, config)).await
            }
            None => client.clone().serve(StreamableHttpClientTransport::with_client(http, config)).await,
        }))
    };
    let outcome: Option<Result<Service, ClientInitializeError>> =
        client.patiently(Box::pin(handshake)).await??;
    match outcome {
        Some(Ok(service)) => Ok(Some(service)),
        Some(Err(ClientInitializeError::TransportError { error, .. }))
            if wants_login(&*error.error) && !has_own_key =>
        {
            Ok(None)
        }
        Some(Err(error)) if !error.is_authorization_required() => Err(client.explain(&error).await),
        _ if has_own_key => fail!("it refuses the Authorization header that it is given"),
        _ => Ok(None),
    }
}
