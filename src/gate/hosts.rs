//! Judges the hosts that a running command connects to, each once.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};

use reqwest::Url;
use tokio::sync::Mutex;

use super::concern::{Guarded, Subjects};
use super::consent::{Asker, Decision};
use super::grant::Grant;
use super::judge::{Cleared, Gate};
use super::network::{approved_addresses, is_public};
use super::question::Answer;
use super::shell::{self, is_among, program};
use crate::error::Result;

/// Package managers that list packages on one host, and download or check them on a second.
const TWO_HOSTS: &str = "pip pip3 uv poetry pipenv pdm cargo go bundle gem";

/// By session and package manager: an answer that holds for one more host.
pub type SecondHosts = HashMap<(Option<String>, String), Answer>;

#[derive(Default)]
pub struct Hosts(Mutex<Judged>);

#[derive(Default)]
struct Judged {
    /// By `host:port`.
    verdicts: HashMap<String, Result<Vec<SocketAddr>>>,
    /// A yes for this command only, which holds for one more host.
    spare: Option<Answer>,
}

impl Hosts {
    /// The addresses that may be used for the URL's host. If there are none, only a proxy knows the name.
    ///
    /// `is_alone` says that one program has made all of the command's connections, and not a script that it ran.
    pub async fn approve(
        &self,
        gate: &Gate,
        url: &Url,
        call: &Cleared<impl Guarded>,
        asker: Asker<'_>,
        is_alone: bool,
    ) -> Result<Vec<SocketAddr>> {
        let mut judged = self.0.lock().await;
        let origin =
            format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0));
        if let Some(verdict) = judged.verdicts.get(&origin) {
            return verdict.clone();
        }
        let manager = package_manager(call).filter(|_| is_alone);
        let verdict = judged.judge(gate, url, call, asker, manager).await;
        judged.verdicts.insert(origin, verdict.clone());
        verdict
    }
}

impl Judged {
    async fn judge(
        &mut self,
        gate: &Gate,
        url: &Url,
        call: &Cleared<impl Guarded>,
        asker: Asker<'_>,
        manager: Option<String>,
    ) -> Result<Vec<SocketAddr>> {
        let mut question = Subjects::new(call.tool(), call.args()).follow_up();
        let host = question.url(url.as_str())?;
        // An address that is plainly private needs no look-up, and so no second question.
        if let Some(addresses) = private_addresses(url) {
            question.raise(
                format!("{host} is on your machine or your own network"),
                Some(Grant::PrivateAddress { host }),
            );
            return gate.judge(&mut question, asker).await.map(|_| addresses);
        }

        let key = manager.clone().map(|manager| (asker.session.map(|session| session.name.clone()), manager));
        let standing = key.as_ref().and_then(|key| gate.second_hosts.borrow().get(key).cloned());
        question.answer = manager.as_ref().and(self.spare.clone().or(standing));
        let is_second = question.answer.is_some();
        if let (Some(manager), false) = (&manager, is_second) {
            question.concerns[0].reason +=
                &format!(", and a yes also covers the one other host that {manager} downloads from");
        }
        let answer = match gate.judge(&mut question, asker).await? {
            Some(Decision::Once) => Some(Answer::Once),
            Some(Decision::Session) => Some(Answer::Session),
            Some(Decision::Always) => Some(Answer::Always),
            _ => None,
        };
        match (answer, key) {
            (Some(_), Some(key)) if is_second => {
                gate.events.log(crate::event::Level::Info, format!("{} also downloads from {host}", key.1));
                self.spare = None;
                gate.second_hosts.borrow_mut().remove(&key);
            }
            (Some(Answer::Once), Some(_)) => self.spare = Some(Answer::Once),
            (Some(lasting), Some(key)) => _ = gate.second_hosts.borrow_mut().insert(key, lasting),
            _ => {}
        }
        approved_addresses(gate, url, host, question.follow_up(), asker).await
    }
}

fn private_addresses(url: &Url) -> Option<Vec<SocketAddr>> {
    let (host, port) = (url.host_str()?, url.port_or_known_default()?);
    let names =
        if host == "localhost" { vec!["127.0.0.1", "::1"] } else { vec![host.trim_matches(['[', ']'])] };
    let address =
        |name: &str| name.parse::<IpAddr>().ok().filter(|ip| !is_public(*ip)).map(|ip| (ip, port).into());
    names.into_iter().map(address).collect()
}

/// The one that the call runs, unless it is told where to go.
fn package_manager(call: &Cleared<impl Guarded>) -> Option<String> {
    let mut texts = call.tool().declared().effects.commands.values(call.args());
    let commands = shell::parse(texts.next()?).commands;
    let name_of = |words: &Vec<String>| match &words[..] {
        [python, option, module, ..] if program(python).starts_with("python") && option == "-m" => {
            module.clone()
        }
        _ => program(&words[0]).into(),
    };
    let has_url = commands.iter().flatten().any(|word| word.contains("://"));
    commands.iter().map(name_of).find(|name| !has_url && is_among(name, TWO_HOSTS))
}
