use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::*;

const BROTLI_HELLO: &[u8] = b"\x0b\x02\x80hello\x03";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn encoded(encoding: &str, body: &[u8]) -> Response {
    Response::text(body).header("content-encoding", encoding)
}

#[tokio::test]
async fn compressed_bodies_are_decoded_however_they_are_split() {
    for (encoding, body) in [
        ("gzip", &gzip(b"hello")[..]),
        ("br", BROTLI_HELLO),
        ("Identity", b"hello"),
    ] {
        for size in [1, 100] {
            assert_eq!(
                page(&fetch(encoded(encoding, body).split(size)).await.unwrap()),
                "hello"
            );
        }
    }
}

#[tokio::test]
async fn a_damaged_body_is_never_passed_off_as_whole() {
    for (encoding, body) in [
        ("gzip", &gzip(b"hello")[..14]),
        ("gzip", b"this is not gzip"),
        ("br", &BROTLI_HELLO[..6]),
    ] {
        assert_fails(
            fetch(encoded(encoding, body)).await,
            "bad_response",
            "damaged",
        );
    }
    assert_fails(fetch(encoded("zstd", b"x")).await, "bad_response", "zstd");
    let output = assert_fails(
        fetch(Response::text("half").then_drop()).await,
        "bad_response",
        "broke off",
    );
    assert_eq!(output.http_status, Some(200));
}

#[tokio::test]
async fn brotli_may_not_ask_for_a_huge_window() {
    // An empty stream with a window of 2^30 bytes.
    assert_fails(
        fetch(encoded("br", b"\x11\xde")).await,
        "bad_response",
        "damaged",
    );
}

#[tokio::test]
async fn the_connection_is_dropped_at_the_cap() {
    let gzip_header = &gzip(b"")[..10];
    let empty_blocks = b"\0\0\0\xff\xff".repeat(1000);
    for (response, kept) in [
        (Response::text("").endless("word ".repeat(1000)), 100_000),
        (
            encoded("gzip", &gzip(&[b' '; 200_000])).then_stall(),
            100_000,
        ),
        (encoded("gzip", gzip_header).endless(empty_blocks), 0),
    ] {
        let server = public().queue([response]);
        let tool = tool(patient().with_max_bytes(100_000));
        let output = get(&tool, &server.url("/")).await.unwrap();
        assert!(
            output.truncated && head(&output).contains(&format!("after {kept} bytes")),
            "{}",
            head(&output)
        );
        server.wait_for_hang_up().await;
    }
}

#[tokio::test]
async fn a_body_of_exactly_the_cap_is_whole() {
    let server = public().queue([Response::text("12345"), Response::text("123456")]);
    let tool = tool(patient().with_max_bytes(5));
    assert!(!get(&tool, &server.url("/")).await.unwrap().truncated);
    assert!(get(&tool, &server.url("/")).await.unwrap().truncated);
}

#[tokio::test]
async fn a_trickle_or_a_silence_ends_at_the_deadline() {
    let tool = tool(FetchSettings::default().with_timeout(Duration::from_secs(1)));
    for response in [
        Response::text("")
            .endless("x")
            .trickle(Duration::from_millis(20)),
        Response::silence(),
    ] {
        let server = public().queue([response]);
        assert_fails(get(&tool, &server.url("/")).await, "timeout", "within 1s");
        server.wait_for_hang_up().await;
    }
}

#[tokio::test]
async fn the_type_is_judged_before_the_body_arrives() {
    for content_type in [
        "image/png",
        "image/svg+xml",
        "application/pdf",
        "application/octet-stream",
        "nonsense",
    ] {
        let outcome = fetch(Response::ok(content_type, "").then_stall()).await;
        assert_eq!(
            assert_fails(outcome, "unsupported_content_type", content_type).http_status,
            Some(200)
        );
    }
    assert_fails(
        fetch(Response::new(200).body("x")).await,
        "unsupported_content_type",
        "no stated type",
    );
}

#[tokio::test]
async fn text_formats_come_back_unchanged() {
    for content_type in [
        "text/csv",
        "Text/Plain ; charset",
        "application/json",
        "application/ld+json",
        "application/xml",
        "application/yaml",
        "application/x-yaml",
        "application/javascript",
        "application/toml",
        "application/atom+xml",
        "application/rss+xml; charset=\"utf-8\"",
    ] {
        assert_eq!(
            page(
                &fetch(Response::ok(content_type, "<a>_b_</a>\r\n"))
                    .await
                    .unwrap()
            ),
            "<a>_b_</a>\r\n"
        );
    }
}

#[tokio::test]
async fn the_charset_is_the_mark_then_the_header_then_meta_then_utf8() {
    for (content_type, body) in [
        (
            "text/plain; charset=latin1",
            &b"\xef\xbb\xbfZ\xc3\xbcrich"[..],
        ),
        ("text/plain", b"\xff\xfeZ\0\xfc\0r\0i\0c\0h\0"),
        (
            "text/html; charset=ISO-8859-1",
            b"<meta charset=utf-8>Z\xfcrich",
        ),
        (
            "text/html",
            b"<!-- <meta charset=gbk> --><script></script><meta charset='windows-1252'>Z\xfcrich",
        ),
        (
            "text/html",
            b"<meta http-equiv=Content-Type content='text/html; charset=latin1'>Z\xfcrich",
        ),
        ("text/html", b"<meta charset=utf-16>Z\xc3\xbcrich"),
        ("text/plain; charset=latin1;", b"Z\xfcrich"),
        ("text/plain ; odd; Charset=\"latin1\"", b"Z\xfcrich"),
        ("text/plain; charset=unheard-of", b"Z\xc3\xbcrich"),
    ] {
        assert_eq!(
            page(&fetch(Response::ok(content_type, body)).await.unwrap()),
            "Zürich",
            "{body:?}"
        );
    }
    assert!(head(&fetch(Response::text(b"Z\xfcrich")).await.unwrap()).contains("not valid UTF-8"));
}

#[tokio::test]
async fn an_error_status_fails_with_the_start_of_its_page() {
    let missing = Response::text("no such crate. ".repeat(1000)).status(404);
    let output = assert_fails(fetch(missing).await, "http_error", "no such crate");
    assert_eq!(
        (output.http_status, output.truncated, page(&output).len()),
        (Some(404), true, 2000)
    );
    assert_fails(
        fetch(Response::ok("image/png", "x").status(503)).await,
        "http_error",
        "Status: 503",
    );
}

#[tokio::test]
async fn an_empty_answer_says_so() {
    assert!(
        fetch(Response::new(204))
            .await
            .unwrap()
            .text
            .ends_with("Status: 204")
    );
    assert!(head(&fetch(encoded("gzip", b"")).await.unwrap()).contains("empty"));
}
