//! Tests that need a process to themselves, for its environment or its peak memory.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::{fs, thread};

use test_support::{Authority, in_own_process};

use crate::*;

#[cfg(target_os = "linux")]
#[test]
fn a_body_that_inflates_to_a_gigabyte_costs_under_16_megabytes() {
    use crate::bodies::{encoded, gzip};

    let peak_kib = || {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    in_own_process(&[], async {
        let bomb = gzip(&vec![0; 4 << 20]).repeat(256);
        let tool = tool(patient());
        let server = public().queue([encoded("gzip", &bomb)]);
        fs::write("/proc/self/clear_refs", "5").unwrap(); // resets the peak
        let before = peak_kib();
        let output = get(&tool, &server.url("/")).await.unwrap();
        assert!(
            head(&output).contains("after 2097152 bytes"),
            "{}",
            head(&output)
        );
        assert!(
            peak_kib() - before < 15 * 1024,
            "grew from {before} to {} KiB",
            peak_kib()
        );
    });
}

#[test]
fn proxy_variables_are_ignored_and_errors_say_so() {
    let proxy = public().queue([]);
    let url = proxy.url("");
    in_own_process(
        &[
            ("HTTPS_PROXY", &url),
            ("http_proxy", &url),
            ("ALL_PROXY", &url),
        ],
        async {
            let tool = tool(patient());
            let server = public().queue([Response::text("direct")]);
            assert_eq!(page(&get(&tool, &server.url("/")).await.unwrap()), "direct");
            assert_fails(
                get(&tool, "https://absent.test/").await,
                "dns_failed",
                "HTTPS_PROXY or HTTP_PROXY was ignored",
            );
        },
    );
    assert_eq!(proxy.connections(), 0);
}

#[test]
fn a_private_proxy_is_used_on_request_and_the_policy_still_binds() {
    let proxy = Server::start(|request| Response::text(format!("proxied {}", request.path)));
    let url = proxy.url_as("proxy.test", "");
    in_own_process(
        &[("http_proxy", &url), ("NO_PROXY", "other.test,proxy.test")],
        async {
            let tool = tool(patient().with_proxy_from_env(true));
            let server = public().queue([Response::text("direct")]);
            assert_eq!(
                page(&get(&tool, "http://absent.test/a").await.unwrap()),
                "proxied http://absent.test/a"
            );
            assert_eq!(
                page(&get(&tool, &server.url_as("other.test", "/")).await.unwrap()),
                "direct"
            );
            let private = Server::queue([]);
            for (host, code) in [
                ("127.1", "blocked_loopback"),
                ("private.test", "blocked_loopback"),
                ("proxy.test", "host_denied"),
            ] {
                assert_fails(
                    get(&tool, &private.url_as(host, "/")).await,
                    code,
                    "refused",
                );
            }
            assert_eq!(private.connections(), 0);
        },
    );
}

#[test]
fn https_goes_through_a_company_proxy_whose_authority_the_system_trusts() {
    let authority = Authority::generate();
    let roots = tempfile::NamedTempFile::new().unwrap();
    fs::write(&roots, authority.pem()).unwrap();
    let interceptor = Server::builder()
        .tls(&authority, &["absent.test"])
        .queue([Response::text("inspected")]);
    let proxy = format!("http://{}", tunnel_to(interceptor.addr()));
    in_own_process(
        &[
            ("HTTPS_PROXY", &proxy),
            ("SSL_CERT_FILE", roots.path().to_str().unwrap()),
        ],
        async {
            let output = get(
                &tool(patient().with_proxy_from_env(true)),
                "https://absent.test/",
            )
            .await
            .unwrap();
            assert_eq!(page(&output), "inspected");
        },
    );
}

/// A proxy that leads one `CONNECT` to `target`, whatever it asks for.
fn tunnel_to(target: SocketAddr) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let client = listener.accept()?.0;
        let server = TcpStream::connect(target)?;
        BufReader::new(&client)
            .lines()
            .map_while(Result::ok)
            .find(String::is_empty);
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &server, &mut &client));
            io::copy(&mut &client, &mut &server)
        })
    });
    address
}
