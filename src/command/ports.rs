//! Joins single ports of a session's loopback to the user's: a job's ports outwards, and with consent the user's inwards.

use std::cell::RefCell;
use std::collections::HashSet;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::Url;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::Network;
use crate::error::{Context, Result};
use crate::event::{Events, Level};
use crate::executor::{OnDrop, unblock};
use crate::process::sandbox::{Enclosure, Running, SocketEvent, StopKind};

/// How often an open port is checked, so that it is freed when the job has let go of it.
const CHECK: Duration = Duration::from_secs(1);
/// The job's call to listen has only just been let through.
const FIRST_CHECKS: [u64; 4] = [1, 10, 100, 500];

/// Dropping the future closes all that it has opened.
pub async fn serve(
    running: &Running,
    network: Option<&Network>,
    mut events: UnboundedReceiver<SocketEvent>,
    log: &Events,
) {
    let opens_ports = running.observer.is_job && network.is_some() && running.enclosure().has_own_network();
    let opened = &RefCell::default();
    let mut tasks = FuturesUnordered::new();
    loop {
        let event = tokio::select! {
            Some(()) = tasks.next() => continue,
            Some(event) = events.recv() => event,
            else => return,
        };
        tasks.push(async move {
            match event {
                SocketEvent::Connects(address, answer) => connect(running, network, address, answer).await,
                SocketEvent::Listens(inode) if opens_ports => {
                    open_to_user(running.enclosure(), inode, opened, log).await
                }
                SocketEvent::Listens(_) => {}
            }
        });
    }
}

/// Lets a command connect to a port that is in use on the user's machine.
async fn connect(
    running: &Running,
    network: Option<&Network>,
    address: SocketAddr,
    answer: Box<dyn FnOnce(bool) + Send>,
) {
    let (enclosure, name) = (running.enclosure().clone(), format!("localhost:{}", address.port()));
    if listening(&enclosure).await.iter().any(|(own, _)| own.port() == address.port()) {
        return answer(true);
    }
    let (Some(network), Ok(url)) = (network, Url::parse(&format!("http://{name}"))) else {
        running.observer.note(StopKind::Offline, name);
        return answer(false);
    };
    if network.approve(&url).await.is_err() {
        return answer(false);
    } else if !enclosure.has_own_network() {
        return answer(true);
    }
    // This fails if an earlier connection has opened the port already.
    let listener = unblock(move || enclosure.listen(address).context("cannot listen")).await;
    answer(true);
    if let Some(listener) = listener.ok().and_then(|listener| TcpListener::from_std(listener).ok()) {
        let mut relaying = JoinSet::new();
        relaying.spawn(relay(listener, move || async move {
            TcpStream::connect(address).await.context("cannot connect")
        }));
        relaying.join_next().await;
    }
}

/// Opens the port of a job's socket on the user's loopback, for as long as the job listens.
async fn open_to_user(enclosure: &Arc<Enclosure>, inode: u64, opened: &RefCell<HashSet<u16>>, log: &Events) {
    let find = async || {
        listening(enclosure).await.into_iter().find(|(_, own)| *own == inode).map(|(address, _)| address)
    };
    let mut found = None;
    for delay in FIRST_CHECKS {
        tokio::time::sleep(Duration::from_millis(delay)).await;
        found = find().await;
        if found.is_some() {
            break;
        }
    }
    let Some(mut inside) = found else { return };
    if inside.ip().is_unspecified() {
        inside.set_ip(if inside.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    // A server may listen on one port in both families.
    if !opened.borrow_mut().insert(inside.port()) {
        return;
    }
    let _closed = OnDrop(|| _ = opened.borrow_mut().remove(&inside.port()));
    let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, inside.port())).await {
        Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await,
        same_port => same_port,
    };
    let Ok((outside, listener)) = listener.and_then(|listener| Ok((listener.local_addr()?, listener))) else {
        return;
    };
    log.log(Level::Info, format!("a job's port {} is open at http://{outside}", inside.port()));

    let (enclosure, mut relaying) = (enclosure.clone(), JoinSet::new());
    relaying.spawn(relay(listener, move || {
        let enclosure = enclosure.clone();
        async move {
            let socket = unblock(move || enclosure.socket(inside).context("cannot make a socket")).await?;
            TcpSocket::from_std_stream(socket.into()).connect(inside).await.context("cannot connect")
        }
    }));
    while find().await.is_some() {
        tokio::time::sleep(CHECK).await;
    }
}

async fn listening(enclosure: &Arc<Enclosure>) -> Vec<(SocketAddr, u64)> {
    let enclosure = enclosure.clone();
    unblock(move || Ok(enclosure.listening())).await.unwrap_or_default()
}

/// Joins each connection to a new one from `connect`.
async fn relay<F: Future<Output = Result<TcpStream>> + Send + 'static>(
    listener: TcpListener,
    connect: impl Fn() -> F,
) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((mut near, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let far = connect();
        connections.spawn(async move {
            let mut far = far.await.ok()?;
            let _ = (near.set_nodelay(true), far.set_nodelay(true));
            tokio::io::copy_bidirectional(&mut near, &mut far).await.ok()
        });
    }
}
