//! The proxy is private to the crate, so its tests live here. 127.0.0.2 plays the public internet.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Mutex;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use test_support::{Response, Server};
use tokio::io::AsyncReadExt;

use super::*;
use crate::net::{NetPolicy, Resolver};

struct Fixture {
    proxy: EgressProxy,
    addr: SocketAddr,
    refusals: Arc<Mutex<Vec<Refusal>>>,
    lookups: Arc<Mutex<Vec<String>>>,
}

struct Names(Arc<Mutex<Vec<String>>>);

#[async_trait::async_trait]
impl Resolver for Names {
    async fn lookup(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        self.0.lock().unwrap().push(name.into());
        let table = HashMap::from([
            ("listed.test", 2),
            ("other.test", 2),
            ("denied.test", 2),
            ("inner.test", 1),
        ]);
        Ok(table
            .get(name)
            .map(|&last| [127, 0, 0, last].into())
            .into_iter()
            .collect())
    }
}

impl Fixture {
    fn new(allowed: &[&str], limits: Limits) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let addr = listener.local_addr().unwrap();
        let refusals = Arc::default();
        let lookups = Arc::default();
        let policy = NetPolicy::default()
            .exempt_range("127.0.0.2/32".parse().unwrap())
            .deny_host("denied.test".parse().unwrap());
        let seen: Arc<Mutex<Vec<_>>> = Arc::clone(&refusals);
        let gate = Gate {
            allowed: allowed
                .iter()
                .map(|pattern| pattern.parse().unwrap())
                .collect(),
            guard: NetGuard::new(policy).with_resolver(Names(Arc::clone(&lookups))),
            on_refusal: Box::new(move |refusal| seen.lock().unwrap().push(refusal)),
            limits,
        };
        Self {
            proxy: gate.open(listener).unwrap(),
            addr,
            refusals,
            lookups,
        }
    }

    async fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.addr).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    async fn exchange(&self, text: &str) -> String {
        rest(self.send(text).await).await
    }
}

async fn rest(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    timeout(Duration::from_secs(20), stream.read_to_string(&mut answer))
        .await
        .unwrap()
        .unwrap();
    answer
}

fn public(response: Response) -> (Server, u16) {
    let server = Server::builder()
        .ip([127, 0, 0, 2])
        .start(move |_| response.clone());
    let port = server.addr().port();
    (server, port)
}

#[tokio::test]
async fn a_tunnel_carries_bytes_sent_ahead_of_its_answer() {
    let (_server, port) = public(Response::text("hello"));
    let answer = Fixture::new(&["listed.test"], LIMITS)
        .exchange(&format!(
            "CONNECT Listed.Test.:{port} HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nConnection: close\r\n\r\n"
        ))
        .await;
    assert!(
        answer.starts_with("HTTP/1.1 200 Connection established\r\n\r\nHTTP/1.1 200"),
        "{answer}"
    );
    assert!(answer.ends_with("hello"), "{answer}");
}

#[tokio::test]
async fn a_plain_request_names_only_the_checked_host() {
    let (server, port) = public(Response::text("hello").header("connection", "keep-alive"));
    let request = format!(
        "POST http://listed.test:{port}/a?b HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\n\
         Content-Length: 2\r\n\r\nhi"
    );
    let answer = Fixture::new(&["listed.test"], LIMITS)
        .exchange(&request)
        .await;
    assert!(
        answer.ends_with("Connection: close\r\n\r\nhello") && !answer.contains("keep-alive"),
        "{answer}"
    );
    let [seen] = &server.requests()[..] else {
        panic!("one request")
    };
    assert_eq!((&*seen.path, &*seen.body), ("/a?b", &b"hi"[..]));
    let headers: Vec<_> = seen
        .headers
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    assert_eq!(
        headers,
        [
            &format!("host=listed.test:{port}"),
            "content-length=2",
            "connection=close"
        ]
    );
}

#[tokio::test]
async fn nothing_follows_the_first_request_to_the_destination() {
    let destination = TcpListener::bind("127.0.0.2:0").await.unwrap();
    let port = destination.local_addr().unwrap().port();
    let fixture = Fixture::new(&["listed.test"], LIMITS);
    for (framing, body, forwarded) in [
        ("Accept: */*", "", ""),
        ("Content-Length: 2", "hi", "hi"),
        (
            "Transfer-Encoding: chunked",
            "2;x=y\r\nhi\r\n0\r\nTrailer: z\r\n\r\n",
            "2\r\nhi\r\n0\r\n\r\n",
        ),
    ] {
        let first = format!("POST http://listed.test:{port}/ HTTP/1.1\r\n{framing}\r\n\r\n{body}");
        let mut client = fixture
            .send(&format!(
                "{first}GET http://other.test:{port}/ HTTP/1.1\r\n\r\n"
            ))
            .await;
        client.shutdown().await.unwrap();
        let received = rest(destination.accept().await.unwrap().0).await;
        assert_eq!(received.split_once("\r\n\r\n").unwrap().1, forwarded);
    }
}

#[tokio::test]
async fn an_interim_response_precedes_the_final_one() {
    let destination = TcpListener::bind("127.0.0.2:0").await.unwrap();
    let request = format!(
        "GET http://{}/ HTTP/1.1\r\n\r\n",
        destination.local_addr().unwrap()
    );
    let fixture = Fixture::new(&["127.0.0.2"], LIMITS);
    let client = fixture.send(&request).await;
    let (mut upstream, _) = destination.accept().await.unwrap();
    upstream
        .write_all(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n\r\nbody")
        .await
        .unwrap();
    upstream.shutdown().await.unwrap();
    assert_eq!(
        rest(client).await,
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\n\r\nbody"
    );
}

#[tokio::test]
async fn each_refusal_is_reported_and_reaches_no_server() {
    let (public, port) = public(Response::text("public"));
    let private = Server::queue([]);
    let inner = private.addr().port();
    let fixture = Fixture::new(
        &["listed.test:1", "denied.test", "inner.test", "127.0.0.1"],
        LIMITS,
    );
    for (target, host, port, code) in [
        ("other.test", "other.test", port, "host_not_allowed"),
        ("listed.test", "listed.test", port, "host_not_allowed"),
        ("127.0.0.2", "127.0.0.2", port, "host_not_allowed"),
        ("denied.test", "denied.test", port, "host_denied"),
        ("inner.test", "inner.test", inner, "blocked_loopback"),
        ("0x7f.1", "127.0.0.1", inner, "blocked_loopback"),
        ("[::ffff:127.0.0.1]", "127.0.0.1", inner, "blocked_loopback"),
    ] {
        for start in [
            format!("CONNECT {target}:{port}"),
            format!("GET http://listed.test@{target}:{port}/"),
        ] {
            let answer = fixture
                .exchange(&format!("{start} HTTP/1.1\r\nHost: listed.test:1\r\n\r\n"))
                .await;
            assert!(
                answer.starts_with("HTTP/1.1 403") && answer.contains(code),
                "{start}: {answer}"
            );
            let refusal = fixture.refusals.lock().unwrap().pop().unwrap();
            assert_eq!(
                (&*refusal.host, refusal.port, refusal.reason.code()),
                (host, port, code)
            );
        }
    }
    assert_eq!((public.connections(), private.connections()), (0, 0));
    assert_eq!(
        *fixture.lookups.lock().unwrap(),
        ["inner.test"; 2],
        "unlisted names are never looked up"
    );
}

#[tokio::test]
async fn an_unknown_name_is_a_gateway_error_and_no_refusal() {
    let fixture = Fixture::new(&["*.test"], LIMITS);
    let answer = fixture
        .exchange("CONNECT absent.test:443 HTTP/1.1\r\n\r\n")
        .await;
    assert!(
        answer.starts_with("HTTP/1.1 502") && answer.contains("no such host name"),
        "{answer}"
    );
    assert_eq!(*fixture.refusals.lock().unwrap(), []);
}

#[tokio::test]
async fn malformed_ambiguous_and_oversized_heads_are_rejected() {
    let (server, port) = public(Response::text("hello"));
    let fixture = Fixture::new(&["listed.test"], LIMITS);
    let post = format!("POST http://listed.test:{port}/ HTTP/1.1\r\n");
    for head in [
        "GET / HTTP/1.1\r\nHost: listed.test".into(),
        "CONNECT listed.test HTTP/1.1".into(),
        "\x05\x01\0".into(),
        format!("GET https://listed.test:{port}/ HTTP/1.1"),
        format!("{post}Content-Length: 1\r\nContent-Length: 2"),
        format!("{post}Content-Length: +1"),
        format!("{post}Content-Length: 1\r\nTransfer-Encoding: chunked"),
        format!("{post}Transfer-Encoding: gzip, chunked"),
        format!("{post}Long: {}", "x".repeat(70_000)),
    ] {
        let answer = fixture.exchange(&format!("{head}\r\n\r\n")).await;
        assert!(answer.starts_with("HTTP/1.1 400"), "{head:.80}: {answer}");
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn slow_heads_and_idle_tunnels_are_closed() {
    let (_server, port) = public(Response::silence());
    let brief = Duration::from_millis(50);
    let answer = Fixture::new(
        &[],
        Limits {
            head: brief,
            ..LIMITS
        },
    )
    .exchange("GET http")
    .await;
    assert!(answer.contains("took too long"), "{answer}");
    let fixture = Fixture::new(
        &["listed.test"],
        Limits {
            idle: brief,
            ..LIMITS
        },
    );
    let answer = fixture
        .exchange(&format!("CONNECT listed.test:{port} HTTP/1.1\r\n\r\n"))
        .await;
    assert_eq!(answer, "HTTP/1.1 200 Connection established\r\n\r\n");
}

#[tokio::test]
async fn connections_past_the_limit_wait_and_a_drop_ends_the_rest() {
    let (server, port) = public(Response::silence());
    let fixture = Fixture::new(
        &["listed.test"],
        Limits {
            connections: 1,
            ..LIMITS
        },
    );
    let request = format!("GET http://listed.test:{port}/ HTTP/1.1\r\n\r\n");
    let first = fixture.send(&request).await;
    let second = fixture.send(&request).await;
    server.wait_for_requests(1).await;
    sleep(Duration::from_millis(100)).await;
    assert_eq!(server.connections(), 1);
    drop(first);
    server.wait_for_requests(2).await;
    drop(fixture.proxy);
    assert_eq!(rest(second).await, "");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_forwarded_head_is_one_message_for_the_checked_host(
        target in r"http://[a-c@:.\\%\[\]1]{1,8}(/[ -~]{0,8})?",
        headers in "((Host|X): [a-z\r\n ]{0,6}\r\n){0,3}",
    ) {
        let request = Request::parse(format!("GET {target} HTTP/1.1\r\n{headers}\r\n").as_bytes());
        if let Ok(Request { host, kind: head::Kind::Plain { head, .. }, .. }) = request {
            let head = String::from_utf8(head).unwrap();
            let named = head.lines().filter_map(|line| line.strip_prefix("Host: "));
            let named: Vec<_> = named.map(|text| text.split(':').next().and_then(crate::net::host::Host::parse)).collect();
            prop_assert_eq!(named, [Some(host)]);
            prop_assert_eq!(head.find("\r\n\r\n"), Some(head.len() - 4));
        }
    }
}
