//! Has the gate follow a tool's request to each host and address that it leads to.

use std::net::IpAddr;

use reqwest::{Client, Url};

use super::Agent;
use crate::error::{Context, Result, fail};
use crate::gate::{Grant, Subjects};

impl Agent {
    /// A client that connects only to the addresses that were judged.
    pub async fn approved_client(&self, url: &Url) -> Result<Client> {
        let Some(call) = self.current_call() else { fail!("a gated request can be made only inside a tool") };
        let judge =
            async |subjects| self.pass_gate(subjects, &call.id, call.session.as_deref()).await.context(url);
        let args = serde_json::json!({ "url": url.as_str() });
        let mut subjects = Subjects::new(&call.tool, &args);
        let name = subjects.url(url.as_str())?;
        // The gate has seen the call's own URLs.
        if !call
            .tool
            .declared
            .effects
            .urls
            .values(&call.args)
            .any(|own| Url::parse(own).is_ok_and(|own| own.origin() == url.origin()))
        {
            judge(subjects).await?;
        }
        let target = format!(
            "{}:{}",
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or_default()
        );
        let addresses: Vec<_> = match tokio::net::lookup_host(&target).await {
            Ok(addresses) => addresses.collect(),
            // Behind a proxy, only the proxy may know the name. Without one, there is then nowhere to connect to.
            Err(_) => Vec::new(),
        };
        if let Some(private) = addresses.iter().find(|address| !is_public(address.ip())) {
            let mut subjects = Subjects::new(&call.tool, &args);
            subjects.raise(
                format!("{name} is at the private address {}", private.ip()),
                Some(Grant::PrivateAddress { host: name }),
            );
            judge(subjects).await?;
        }
        self.http
            .builder()?
            .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses)
            .build()
            .context("cannot set up HTTP")
    }
}

fn is_public(address: IpAddr) -> bool {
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
