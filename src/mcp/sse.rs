//! The transport of protocol version 2024-11-05, which rmcp has dropped: messages come on one stream of server-sent
//! events, and go by POST to the endpoint that the stream names first.

use std::io;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use rmcp::RoleClient;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use sse_stream::{Sse, SseStream};

use super::oauth::Login;
use crate::error::{Context, Error, Result, fail};

pub struct Transport {
    sender: Sender,
    endpoint: Url,
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
}

#[derive(Clone)]
struct Sender {
    http: reqwest::Client,
    headers: HeaderMap,
    login: Option<Login>,
}

impl Sender {
    async fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let request = self.http.request(method, url).headers(self.headers.clone());
        // Without a token the server answers 401, which says what to do.
        match &self.login {
            Some(login) if let Ok(token) = login.get_access_token().await => request.bearer_auth(token),
            _ => request,
        }
    }
}

impl Transport {
    /// Gives nothing if the server wants a login.
    pub async fn open(
        url: &str,
        http: reqwest::Client,
        headers: HeaderMap,
        login: Option<Login>,
    ) -> Result<Option<Self>> {
        let (sender, url) = (Sender { http, headers, login }, Url::parse(url).context("its url")?);
        let request = sender.request(Method::GET, url.clone()).await.header(ACCEPT, "text/event-stream");
        let response = request.send().await.map_err(|error| Error::new(Error::root_cause(&error)))?;
        match response.status() {
            StatusCode::UNAUTHORIZED => return Ok(None),
            status if !status.is_success() => fail!("it answers HTTP {status}"),
            _ => {}
        }
        let mut events = SseStream::from_bytes_stream(response.bytes_stream()).boxed();
        while let Some(event) = events.next().await {
            if let Sse { event: Some(name), data: Some(data), .. } = event.context("its stream")?
                && name == "endpoint"
            {
                let endpoint = url.join(data.trim()).context("the endpoint that it names")?;
                if endpoint.origin() != url.origin() {
                    fail!("it wants messages sent to {endpoint}, which is another origin");
                }
                return Ok(Some(Self { sender, endpoint, events }));
            }
        }
        fail!("its stream ended without naming an endpoint")
    }
}

impl rmcp::transport::Transport<RoleClient> for Transport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (sender, endpoint) = (self.sender.clone(), self.endpoint.clone());
        async move {
            let request =
                sender.request(Method::POST, endpoint).await.header(CONTENT_TYPE, "application/json");
            let response = request.body(serde_json::to_vec(&message)?).send().await;
            response
                .and_then(reqwest::Response::error_for_status)
                .map(drop)
                .map_err(|error| io::Error::other(error.without_url()))
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        loop {
            let event = self.events.next().await?.ok()?;
            if event.event.is_none_or(|name| name == "message")
                && let Ok(message) = serde_json::from_str(&event.data.unwrap_or_default())
            {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.events = futures_util::stream::empty().boxed();
        Ok(())
    }
}
