//! Opens a connection to a host: through the user's own proxy if the environment names one, and else directly.

use std::net::SocketAddr;

use hyper::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use reqwest::Url;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tower_service::Service;

use crate::error::{Context, Error, Result, fail};
use crate::http::{CONNECT_TIMEOUT, Http};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A direct connection goes only to the `addresses` that were judged.
pub async fn connect(http: &Http, url: &Url, addresses: &[SocketAddr]) -> Result<Box<dyn Stream>> {
    let target: Uri = url.as_str().parse().context("not a host")?;
    let connecting = async {
        match Matcher::from_env().intercept(&target) {
            Some(proxy) => through(http, &proxy, target).await.context("your proxy"),
            None if addresses.is_empty() => fail!("the name has no address"),
            None => {
                let stream = TcpStream::connect(addresses).await.context("cannot connect")?;
                let _ = stream.set_nodelay(true);
                Ok(Box::new(stream) as _)
            }
        }
    };
    tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.context("cannot connect")?
}

async fn through(http: &Http, proxy: &Intercept, target: Uri) -> Result<Box<dyn Stream>> {
    let (address, mut tcp) = (proxy.uri().clone(), HttpConnector::new());
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let cause = |error: &(dyn std::error::Error + 'static)| Error::new(Error::root_cause(error));
    if let Some("socks5" | "socks5h") = address.scheme_str() {
        let mut socks = SocksV5::new(address, tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        return Ok(Box::new(socks.call(target).await.map_err(|error| cause(&error))?.into_inner()));
    }
    let mut tunnel = Tunnel::new(address, HttpsConnector::from((tcp, http.tls()?)));
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(Box::new(TokioIo::new(tunnel.call(target).await.map_err(|error| cause(&error))?)))
}
