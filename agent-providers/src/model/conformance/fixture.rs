//! A provider facing a loopback server that gives prepared answers.

use std::io;

use agent_core::provider::{Delta, Provider, ProviderError, Reply, Request, Settings};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::Subject;

pub(super) const KEY: &str = "cnf0Zq7Lw2Xv9Rk4Tb6Yd1Hs";
pub(super) const MODEL: &str = "model-of-the-run";

#[derive(Clone)]
pub(super) enum Answer {
    /// A status line and headers, then a body.
    Whole(String, Vec<u8>),
    Silence,
}

impl Answer {
    pub fn body((content_type, body): (&str, Vec<u8>)) -> Self {
        Self::Whole(format!("200 OK\r\ncontent-type: {content_type}"), body)
    }
}

pub(super) struct Fixture {
    pub provider: Box<dyn Provider>,
    pub url: String,
    /// Each request, head and body.
    pub requests: watch::Receiver<Vec<String>>,
    server: JoinHandle<()>,
}

impl Fixture {
    /// Gives `answers` in order, and the last one from then on.
    pub async fn new(subject: &dyn Subject, answers: Vec<Answer>) -> Result<Self, String> {
        let cannot = |error| format!("cannot serve on loopback: {error}");
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(cannot)?;
        let url = format!("http://{}", listener.local_addr().map_err(cannot)?);
        let (seen, requests) = watch::channel(Vec::new());
        let server = tokio::spawn(async move {
            let mut open = Vec::new();
            for answer in answers.iter().chain(answers.last().into_iter().cycle()) {
                let Ok((stream, _)) = listener.accept().await else {
                    return;
                };
                open.push(serve(stream, answer, &seen).await);
            }
        });
        Ok(Self {
            provider: subject.provider(&url, KEY),
            url,
            requests,
            server,
        })
    }

    /// The provider's answer, and the text that its deltas add up to.
    pub async fn ask(&self, request: Request<'_>) -> (Result<Reply, ProviderError>, String) {
        let settings = Settings::default().with_model(MODEL);
        let mut shown = String::new();
        let mut request = request;
        request.settings = &settings;
        let mut on_delta = |delta: Delta<'_>| match delta {
            Delta::Text(more) => shown.push_str(more),
            Delta::Discard => shown.clear(),
            _ => {}
        };
        (self.provider.complete(request, &mut on_delta).await, shown)
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// Answers one request. The connection comes back, to be held open if the answer was silence.
async fn serve(
    stream: TcpStream,
    answer: &Answer,
    seen: &watch::Sender<Vec<String>>,
) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") && stream.read_line(&mut request).await? > 0 {}
    let head = request.to_ascii_lowercase();
    match head
        .lines()
        .find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok())
    {
        Some(length) => {
            let mut body = (&mut stream).take(length);
            body.read_to_string(&mut request).await?;
        }
        None if head.contains("chunked") => {
            while !request.ends_with("\n0\r\n\r\n") && stream.read_line(&mut request).await? > 0 {}
        }
        None => {}
    }
    seen.send_modify(|requests| requests.push(request));
    let mut stream = stream.into_inner();
    if let Answer::Whole(head, body) = answer {
        // A chunk for each byte, so that the provider meets every way of splitting an ordinary body.
        let size = if body.len() <= 4096 { 1 } else { 100 };
        let head =
            format!("HTTP/1.1 {head}\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n");
        let chunks = body.chunks(size).chain([&[][..]]);
        let chunks = chunks.flat_map(|chunk| {
            [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat()
        });
        stream
            .write_all(&head.bytes().chain(chunks).collect::<Vec<_>>())
            .await?;
        stream.shutdown().await?;
    }
    Ok(stream)
}
