//! Reading and rewriting the heads of HTTP/1 messages.

use std::io;

use httparse::Header;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use url::Url;

use crate::net::host::{Host, split_port};

const MAX_HEAD_BYTES: usize = 64 * 1024;
const MAX_HEADERS: usize = 256;

/// Headers that speak of one connection, or name a host other than the one that was checked.
const NOT_FORWARDED: [&str; 6] = [
    "connection",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "upgrade",
];

pub(super) struct Request {
    pub(super) host: Host,
    pub(super) port: u16,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Tunnel,
    /// A plain request, with the head to send on.
    Plain {
        head: Vec<u8>,
        body: Body,
    },
}

pub(super) enum Body {
    Length(u64),
    Chunked,
}

impl Request {
    pub(super) async fn read(client: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Self> {
        Self::parse(&read_head(client).await?)
    }

    pub(super) fn parse(head: &[u8]) -> io::Result<Self> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let complete = request.parse(head).map_err(io::Error::other)?.is_complete();
        let (true, Some(method), Some(target), Some(version)) =
            (complete, request.method, request.path, request.version)
        else {
            return Err(io::Error::other("the request is incomplete"));
        };
        let bad_target =
            || io::Error::other("this proxy takes `CONNECT host:port` or a full http:// URL");
        if method == "CONNECT" {
            let Some((host, Some(port))) = split_port(target) else {
                return Err(bad_target());
            };
            return Ok(Self {
                host: Host::parse(host).ok_or_else(bad_target)?,
                port,
                kind: Kind::Tunnel,
            });
        }
        let url = Url::parse(target)
            .ok()
            .filter(|url| url.scheme() == "http")
            .ok_or_else(bad_target)?;
        let host = url
            .host_str()
            .and_then(Host::parse)
            .ok_or_else(bad_target)?;
        let path = &url[url::Position::BeforePath..url::Position::AfterQuery];
        let authority = &url[url::Position::BeforeHost..url::Position::AfterPort];
        let start = format!("{method} {path} HTTP/1.{version}\r\nHost: {authority}\r\n");
        let kind = Kind::Plain {
            head: closing(start, request.headers),
            body: body(request.headers)?,
        };
        Ok(Self {
            host,
            port: url.port().unwrap_or(80),
            kind,
        })
    }
}

/// Accepts only framing that the destination cannot read differently.
fn body(headers: &[Header<'_>]) -> io::Result<Body> {
    let values = |name| {
        headers
            .iter()
            .filter(|h| h.name.eq_ignore_ascii_case(name))
            .map(|h| h.value)
            .collect()
    };
    let lengths: Vec<_> = values("content-length");
    let encodings: Vec<_> = values("transfer-encoding");
    let body = match (&lengths[..], &encodings[..]) {
        ([], []) => Some(Body::Length(0)),
        ([], [encoding]) if encoding.eq_ignore_ascii_case(b"chunked") => Some(Body::Chunked),
        ([digits], []) if digits.iter().all(u8::is_ascii_digit) => String::from_utf8_lossy(digits)
            .parse()
            .ok()
            .map(Body::Length),
        _ => None,
    };
    body.ok_or_else(|| io::Error::other("send one Content-Length or `Transfer-Encoding: chunked`"))
}

/// Reads a response's head, and returns it as it is to be sent on and whether it is the final one.
pub(super) async fn read_response(
    upstream: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<(Vec<u8>, bool)> {
    let head = read_head(upstream).await?;
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    response.parse(&head).map_err(io::Error::other)?;
    match (response.version, response.code, response.reason) {
        (Some(version), Some(code @ 200..), Some(reason)) => Ok((
            closing(
                format!("HTTP/1.{version} {code} {reason}\r\n"),
                response.headers,
            ),
            true,
        )),
        _ => Ok((head, false)),
    }
}

/// A head that tells its reader not to use the connection again.
fn closing(start: String, headers: &[Header<'_>]) -> Vec<u8> {
    let mut head = start.into_bytes();
    for Header { name, value } in headers {
        if !NOT_FORWARDED
            .iter()
            .any(|dropped| name.eq_ignore_ascii_case(dropped))
        {
            head.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
    }
    head.extend(b"Connection: close\r\n\r\n");
    head
}

async fn read_head(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        read_line(input, &mut head).await?;
    }
    Ok(head)
}

/// Appends a line to `text`, which may not outgrow a head.
pub(super) async fn read_line(
    input: &mut (impl AsyncBufRead + Unpin),
    text: &mut Vec<u8>,
) -> io::Result<()> {
    let room = (MAX_HEAD_BYTES - text.len()) as u64;
    if input.take(room).read_until(b'\n', text).await? == 0 || !text.ends_with(b"\n") {
        return Err(io::Error::other(format!(
            "the head is cut short or longer than {MAX_HEAD_BYTES} bytes"
        )));
    }
    Ok(())
}
