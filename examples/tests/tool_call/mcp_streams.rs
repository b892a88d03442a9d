//! `--mcp` on each kind of stream that a client may give it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, fcntl_getfl, mkfifoat};
use serde_json::{Value, json};

use crate::support;

/// Together, their replies are more than a stream holds.
const READS: usize = 20;

/// The end that reads, and the end that writes.
type Ends = (OwnedFd, OwnedFd);

fn pipe(_: &Path) -> Ends {
    let (reader, writer) = io::pipe().unwrap();
    (reader.into(), writer.into())
}

fn socket(_: &Path) -> Ends {
    let (reader, writer) = UnixStream::pair().unwrap();
    (reader.into(), writer.into())
}

fn named_pipe(path: &Path) -> Ends {
    mkfifoat(CWD, path, Mode::RWXU).unwrap();
    // Otherwise each end would wait for the other.
    let _both = File::options().read(true).write(true).open(path).unwrap();
    let reader = File::open(path).unwrap();
    let writer = File::create(path).unwrap();
    (reader.into(), writer.into())
}

fn assert_serves_on(stream: fn(&Path) -> Ends) {
    let project = tempfile::tempdir().unwrap();
    let (stdin, requests) = stream(&project.path().join("in"));
    let (replies, stdout) = stream(&project.path().join("out"));
    let mut server = support::example("tool_call")
        .arg("--mcp")
        .current_dir(&project)
        .stdin(stdin.try_clone().unwrap())
        .stdout(stdout.try_clone().unwrap())
        .spawn()
        .unwrap();
    let mut requests = File::from(requests);
    let mut send = |id: usize, method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let line = format!("{request}\n");
        requests.write_all(line.as_bytes()).unwrap();
    };
    let mut replies = BufReader::new(File::from(replies)).lines();
    let mut receive = || serde_json::from_str::<Value>(&replies.next().unwrap().unwrap()).unwrap();

    let info = json!({"name": "script", "version": "1"});
    let greeting = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
    send(0, "initialize", greeting);
    assert_eq!(receive()["id"], 0);

    let line = "tide ".repeat(4_000);
    fs::write(project.path().join("line"), &line).unwrap();
    for id in 1..=READS {
        let read = json!({"name": "read_file", "arguments": {"path": "line"}});
        send(id, "tools/call", read);
    }
    // This is read only if the replies that wait do not block the server.
    let content = line.repeat(50);
    let write = json!({"name": "write_file", "arguments": {"path": "large", "content": content}});
    send(READS + 1, "tools/call", write);

    let texts = (0..=READS).map(|_| receive()["result"]["content"][0]["text"].take());
    let page = format!("1\t{line}");
    assert_eq!(texts.filter(|text| *text == page).count(), READS);
    assert!(fs::read_to_string(project.path().join("large")).unwrap() == content);
    for shared in [stdin, stdout] {
        assert!(!fcntl_getfl(shared).unwrap().contains(OFlags::NONBLOCK));
    }
    drop(requests);
    assert!(server.wait().unwrap().success());
}

#[test]
fn pipes_carry_more_than_they_hold_and_stay_blocking() {
    assert_serves_on(pipe);
}

#[test]
fn sockets_carry_more_than_they_hold_and_stay_blocking() {
    assert_serves_on(socket);
}

#[test]
fn named_pipes_carry_more_than_they_hold_and_stay_blocking() {
    assert_serves_on(named_pipe);
}
