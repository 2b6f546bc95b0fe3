"""The shop in Rust."""

from projects import Command, Edit, NewFile, Project, Rename

MANIFEST = """\
[package]
name = "shop"
version = "0.1.0"
edition = "2021"

[dependencies]
tinybase = "1"
"""

LIBRARY = """\
pub fn calc_total(prices: &[u32]) -> u32 {
    prices.iter().skip(1).sum()
}

pub fn banner() -> String {
    tinybase::label().to_string()
}
"""

SERVER = r"""use std::io::{Read, Write};
use std::net::TcpListener;

fn main() {
    let port = std::env::var("PORT").unwrap();
    let listener = TcpListener::bind(format!("127.0.0.1:{port}")).unwrap();
    println!("listening");
    for mut peer in listener.incoming().flatten() {
        let _ = peer.read(&mut [0; 4096]);
        let reply = format!("HTTP/1.0 200 OK\r\n\r\n{} {}", shop::banner(), shop::calc_total(&[1, 2, 3]));
        let _ = peer.write_all(reply.as_bytes());
    }
}
"""

TESTS = """\
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::{env, fs, process};

#[test]
fn total() {
    assert_eq!(shop::calc_total(&[1, 2, 3]), 6);
}

#[test]
fn socket() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    listener.accept().unwrap().0.write_all(b"x").unwrap();
    let mut text = String::new();
    client.read_to_string(&mut text).unwrap();
    assert_eq!(text, "x");
}

#[test]
fn temp_file() {
    let path = env::temp_dir().join(format!("shop-{}", process::id()));
    fs::write(&path, "x").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "x");
    fs::remove_file(path).unwrap();
}
"""

NEW_TEST = """\
#[test]
fn banner() {
    assert_eq!(shop::banner(), "tinybase tinyextra");
}
"""

PROJECT = Project(
    name="rust",
    programs=["cargo", "rustc", "cc"],
    caches=[".cargo"],
    files={
        ".gitignore": ".env\n/target\n",
        "Cargo.toml": MANIFEST,
        "src/lib.rs": LIBRARY,
        "src/main.rs": SERVER,
        "tests/shop.rs": TESTS,
    },
    install="cargo build",
    failing_tests=Command("cargo test 2>&1 | tail -30", r"left: 5.*2 passed; 1 failed"),
    fix=Edit("src/lib.rs", ".skip(1)", ""),
    passing_tests=Command("RUST_BACKTRACE=1 cargo test 2>&1 | tail -30", r"ok\. 3 passed; 0 failed"),
    rename=Rename("calc_total", "total_price", "src tests"),
    add_dependency=Command(
        "cargo add tinyextra 2>&1 | tail -30 && cargo build 2>&1 | tail -30",
        r"Compiling tinyextra v1\.0\.0.*Finished",
    ),
    use_dependency=Edit(
        "src/lib.rs",
        "tinybase::label().to_string()",
        'format!("{} {}", tinybase::label(), tinyextra::label())',
    ),
    new_test=NewFile("tests/banner.rs", NEW_TEST),
    run_new_test=Command("cargo test --test banner 2>&1 | tail -30", r"ok\. 1 passed; 0 failed"),
    serve="cargo run",
)
