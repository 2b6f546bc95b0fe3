//! Has the gate follow a tool's request to each host and address that it leads to.

use std::net::{IpAddr, SocketAddr};

use reqwest::{Client, Url};

use super::concern::{Guarded, Subjects};
use super::consent::Asker;
use super::grant::Grant;
use super::judge::{Cleared, Gate};
use crate::error::{Context, Result};
use crate::http::Http;

/// A client for one request of a running call. It connects only to the addresses that were judged.
pub async fn approved_client(
    gate: &Gate,
    http: &Http,
    url: &Url,
    call: &Cleared<impl Guarded>,
    asker: Asker<'_>,
) -> Result<Client> {
    let args = serde_json::json!({ "url": url.as_str() });
    let mut subjects = Subjects::new(call.tool(), &args);
    let name = subjects.url(url.as_str())?;
    let mut own_urls = call.tool().declared().effects.urls.values(call.args());
    let was_judged = own_urls.any(|own| Url::parse(own).is_ok_and(|own| own.origin() == url.origin()));
    if !was_judged {
        gate.judge(&mut subjects, asker).await.context(url)?;
    }

    http.client_for(
        url,
        &approved_addresses(gate, url, name, Subjects::new(call.tool(), &args), asker).await.context(url)?,
    )
}

/// Looks a host up, and asks the `question` if it is at a private address. `name` is the host as grants name it.
pub(super) async fn approved_addresses(
    gate: &Gate,
    url: &Url,
    name: String,
    mut question: Subjects<'_>,
    asker: Asker<'_>,
) -> Result<Vec<SocketAddr>> {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    let addresses: Vec<_> = match tokio::net::lookup_host(format!("{host}:{port}")).await {
        Ok(addresses) => addresses.collect(),
        // Behind a proxy, only the proxy may know the name. Without one, there is then nowhere to connect to.
        Err(_) => Vec::new(),
    };
    if let Some(private) = addresses.iter().find(|address| !is_public(address.ip())) {
        let reason = format!("{name} is at the private address {}", private.ip());
        question.raise(reason, Some(Grant::PrivateAddress { host: name }));
        gate.judge(&mut question, asker).await?;
    }
    Ok(addresses)
}

pub(super) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let special = matches!(
                v4.octets(),
                [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(special || v4.is_private() || v4.is_loopback() || v4.is_link_local())
        }
        // Global unicast, less the ranges that wrap an IPv4 address.
        IpAddr::V6(v6) => {
            matches!(v6.segments(), [first @ 0x2000..=0x3fff, second, ..] if first != 0x2002 && (first, second) != (0x2001, 0))
        }
    }
}
