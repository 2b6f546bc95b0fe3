//! Finds out which TCP ports are listened on, without connecting to any.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

const LISTENS: &str = "0A";

/// Each listening socket's address and inode. `tables` is a process's `net` folder in `/proc`.
pub fn listening(tables: &Path) -> Vec<(SocketAddr, u64)> {
    let files = ["tcp", "tcp6"].into_iter().filter_map(|name| File::open(tables.join(name)).ok());
    // The kernel lists the listening sockets first.
    files
        .flat_map(|file| BufReader::new(file).lines().skip(1).map_while(|line| listener(&line.ok()?)))
        .collect()
}

fn listener(line: &str) -> Option<(SocketAddr, u64)> {
    let [_, local, _, LISTENS, _, _, _, _, _, inode, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (host, port) = local.split_once(':')?;
    // An address is printed as 32-bit numbers in the machine's own byte order.
    let word = |at: usize| u32::from_str_radix(host.get(at..at + 8)?, 16).ok().map(u32::to_ne_bytes);
    let bytes = (0..host.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(short) => IpAddr::from(short),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(((address, u16::from_str_radix(port, 16).ok()?).into(), inode.parse().ok()?))
}

/// Whether something listens on this loopback address of the user's machine. Trying to take it is quicker than
/// reading the tables.
pub fn is_taken(address: SocketAddr) -> bool {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let take = || {
        let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        net::sockopt::set_socket_reuseaddr(&socket, true)?;
        net::bind(&socket, &address)
    };
    match take() {
        Err(Errno::ADDRINUSE) => true,
        // Only root may take a low port.
        Err(Errno::ACCESS) => {
            listening("/proc/self/net".as_ref()).iter().any(|(taken, _)| taken.port() == address.port())
        }
        _ => false,
    }
}
