//! The only way out of a sandbox that has an allowlist: an HTTP proxy that runs in the host process.
//!
//! A connection carries one `CONNECT` tunnel or one plain request, so it reaches one checked destination.

mod head;
mod relay;
#[cfg(test)]
mod tests;

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};

use self::head::Request;
use super::{Blocked, HostPattern, NetGuard, Refusal, ResolveError};

/// Serves until it is dropped, which also ends every connection.
#[derive(Debug)]
pub(crate) struct EgressProxy(JoinHandle<()>);

impl EgressProxy {
    /// Serves `listener` on the current runtime, admitting what both `allowed` and `guard` admit.
    ///
    /// `on_refusal` runs before the command hears of the refusal. It must not block, and must bound what
    /// it keeps, as a command can be refused without end.
    pub(crate) fn start(
        listener: std::net::TcpListener,
        allowed: Vec<HostPattern>,
        guard: NetGuard,
        on_refusal: impl Fn(Refusal) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        Gate {
            allowed,
            guard,
            on_refusal: Box::new(on_refusal),
            limits: LIMITS,
        }
        .open(listener)
    }
}

impl Drop for EgressProxy {
    fn drop(&mut self) {
        self.0.abort();
    }
}

struct Limits {
    /// Each costs the host two descriptors. Further connections wait in the listener's backlog.
    connections: usize,
    /// For a client to send its head.
    head: Duration,
    /// For each address to answer.
    connect: Duration,
    /// With no byte in either direction.
    idle: Duration,
}

const LIMITS: Limits = Limits {
    connections: 128,
    head: Duration::from_secs(30),
    connect: Duration::from_secs(10),
    idle: Duration::from_secs(300),
};
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const LINGER: Duration = Duration::from_secs(2);

struct Gate {
    allowed: Vec<HostPattern>,
    guard: NetGuard,
    on_refusal: Box<dyn Fn(Refusal) + Send + Sync>,
    limits: Limits,
}

/// The proxy's own answer, in place of the destination's.
struct Rejection {
    status: &'static str,
    message: String,
}

impl Gate {
    fn open(self, listener: std::net::TcpListener) -> io::Result<EgressProxy> {
        listener.set_nonblocking(true)?;
        Ok(EgressProxy(tokio::spawn(
            Arc::new(self).accept(TcpListener::from_std(listener)?),
        )))
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < self.limits.connections => match accepted {
                    Ok((client, _)) => drop(connections.spawn(self.clone().serve(client))),
                    // Most likely the host is out of descriptors, until some connection ends.
                    Err(_) => sleep(ACCEPT_RETRY).await,
                },
            }
        }
    }

    async fn serve(self: Arc<Self>, client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut client = BufReader::new(client);
        match self.admit(&mut client).await {
            Ok((request, upstream)) => {
                relay::run(request.kind, client, upstream, self.limits.idle).await
            }
            Err(Rejection { status, message }) => {
                let answer = format!(
                    "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
                     Connection: close\r\n\r\n{message}\n",
                    message.len() + 1
                );
                client.write_all(answer.as_bytes()).await?;
                client.shutdown().await?;
                // Closing with input unread resets the connection, and the client may lose the answer.
                timeout(LINGER, tokio::io::copy(&mut client, &mut tokio::io::sink()))
                    .await?
                    .map(drop)
            }
        }
    }

    async fn admit(
        &self,
        client: &mut BufReader<TcpStream>,
    ) -> Result<(Request, TcpStream), Rejection> {
        let request = timeout(self.limits.head, Request::read(client))
            .await
            .unwrap_or_else(|_| Err(io::Error::other("the request took too long to arrive")))
            .map_err(|error| Rejection {
                status: "400 Bad Request",
                message: error.to_string(),
            })?;
        let host = request.host.to_string();
        let port = request.port;
        let unreachable = |cause: String| Rejection {
            status: "502 Bad Gateway",
            message: format!("cannot reach {host}:{port}: {cause}"),
        };
        match self.addresses(&request).await {
            Ok(addresses) => match self.dial(&addresses, port).await {
                Ok(upstream) => Ok((request, upstream)),
                Err(error) => Err(unreachable(error.to_string())),
            },
            Err(ResolveError::Blocked(reason)) => {
                let refusal = Refusal { host, port, reason };
                let message = refusal.to_string();
                tracing::info!(%refusal, "egress refused");
                (self.on_refusal)(refusal);
                Err(Rejection {
                    status: "403 Blocked By Sandbox Network Policy",
                    message,
                })
            }
            Err(error) => Err(unreachable(error.to_string())),
        }
    }

    /// The lists come first, because even a lookup would carry data out in the name.
    async fn addresses(
        &self,
        Request { host, port, .. }: &Request,
    ) -> Result<Vec<IpAddr>, ResolveError> {
        if !self
            .allowed
            .iter()
            .any(|pattern| pattern.matches(host, *port))
        {
            return Err(Blocked::HostNotAllowed.into());
        }
        let host = host.to_string();
        self.guard.policy().check_host(&host, *port)?;
        self.guard.resolve(&host).await
    }

    async fn dial(&self, addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
        let mut failure = io::ErrorKind::AddrNotAvailable.into();
        for &address in addresses {
            match timeout(self.limits.connect, TcpStream::connect((address, port))).await {
                Ok(Ok(upstream)) => return upstream.set_nodelay(true).map(|()| upstream),
                Ok(Err(error)) => failure = error,
                Err(elapsed) => failure = elapsed.into(),
            }
        }
        Err(failure)
    }
}
