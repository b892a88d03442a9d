//! Moving bytes between a client and the destination that it was admitted to.

use std::io;
use std::time::Duration;

use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::head::{self, Body, Kind};

const DOWNLOAD_BUFFER_BYTES: usize = 64 * 1024;

/// Relays until both sides have finished, or nothing has moved for `idle`.
pub(super) async fn run(
    kind: Kind,
    client: BufReader<TcpStream>,
    mut upstream: TcpStream,
    idle: Duration,
) -> io::Result<()> {
    let activity = &Notify::new();
    let (from_client, to_client) = tokio::io::split(client);
    let (from_upstream, to_upstream) = upstream.split();
    let mut up = Pipe {
        from: BufReader::new(from_client),
        to: to_upstream,
        activity,
    };
    let from_upstream = BufReader::with_capacity(DOWNLOAD_BUFFER_BYTES, from_upstream);
    let mut down = Pipe {
        from: from_upstream,
        to: to_client,
        activity,
    };

    let upload = async {
        let sent = match &kind {
            Kind::Tunnel => up.copy(u64::MAX).await,
            Kind::Plain { head, body } => up.request(head, body).await,
        };
        // A destination may answer and stop reading, so a failed upload must not cut off its answer.
        let _ = up.to.shutdown().await;
        Ok(sent)
    };
    let download = async {
        match &kind {
            Kind::Tunnel => {
                down.to
                    .write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")
                    .await?
            }
            Kind::Plain { .. } => down.response_heads().await?,
        }
        down.copy(u64::MAX).await?;
        down.to.shutdown().await
    };
    tokio::select! {
        both = async { tokio::try_join!(upload, download) } => both?.0,
        () = async { while timeout(idle, activity.notified()).await.is_ok() {} } => Err(io::ErrorKind::TimedOut.into()),
    }
}

/// One direction of a connection.
struct Pipe<'a, R, W> {
    from: R,
    to: W,
    activity: &'a Notify,
}

impl<R: AsyncBufRead + Unpin, W: AsyncWrite + Unpin> Pipe<'_, R, W> {
    /// Copies `limit` bytes, or fewer if the input ends.
    async fn copy(&mut self, limit: u64) -> io::Result<()> {
        let mut from = (&mut self.from).take(limit);
        while let bytes @ [_, ..] = from.fill_buf().await? {
            let written = self.to.write(bytes).await?;
            from.consume(written);
            self.activity.notify_one();
        }
        Ok(())
    }

    /// Sends exactly one request and discards what follows, which nothing has checked.
    async fn request(&mut self, head: &[u8], body: &Body) -> io::Result<()> {
        self.to.write_all(head).await?;
        match body {
            Body::Length(length) => self.copy(*length).await?,
            Body::Chunked => while self.chunk().await? > 0 {},
        }
        tokio::io::copy(&mut self.from, &mut tokio::io::sink())
            .await
            .map(drop)
    }

    /// Frames a chunk afresh, without extensions or trailers, and returns its size.
    async fn chunk(&mut self) -> io::Result<u64> {
        let mut line = Vec::new();
        head::read_line(&mut self.from, &mut line).await?;
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        self.to
            .write_all(format!("{size:x}\r\n").as_bytes())
            .await?;
        self.copy(size).await?;
        head::read_line(&mut self.from, &mut line).await?;
        self.to.write_all(b"\r\n").await?;
        Ok(size)
    }

    /// Passes on any interim responses and then the final head.
    async fn response_heads(&mut self) -> io::Result<()> {
        loop {
            let (head, is_final) = head::read_response(&mut self.from).await?;
            self.to.write_all(&head).await?;
            if is_final {
                return Ok(());
            }
        }
    }
}
