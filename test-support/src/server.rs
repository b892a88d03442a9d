use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, future, thread};

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{oneshot, watch};
use tokio_rustls::TlsAcceptor;

use crate::{Authority, Request, Response};

const BACKLOG: u32 = 4096;
const PATIENCE: Duration = Duration::from_secs(60);

/// A scripted HTTP/1.1 server on loopback, which stops when dropped.
///
/// It runs on a thread of its own, so it serves blocking and async tests alike.
#[derive(Debug)]
pub struct Server {
    addr: SocketAddr,
    scheme: &'static str,
    seen: watch::Receiver<Seen>,
    running: Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>,
}

#[derive(Debug, Default)]
struct Seen {
    requests: Vec<Request>,
    request_count: usize,
    connections: usize,
    hang_ups: usize,
}

impl Server {
    /// Serves on 127.0.0.1, answering each request with `handler`, which must not block.
    pub fn start(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::builder().start(handler)
    }

    /// Serves on 127.0.0.1, giving these responses in order and then status 500.
    pub fn queue(responses: impl IntoIterator<Item = Response>) -> Self {
        Self::builder().queue(responses)
    }

    /// Chooses the address, TLS or recording first.
    pub fn builder() -> ServerBuilder {
        ServerBuilder {
            addr: (Ipv4Addr::LOCALHOST, 0).into(),
            tls: None,
            record: true,
        }
    }

    /// Where the server listens.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The URL of `path`, which is empty or starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.addr)
    }

    /// The same URL under a host name.
    pub fn url_as(&self, host: &str, path: &str) -> String {
        format!("{}://{host}:{}{path}", self.scheme, self.addr.port())
    }

    /// The requests recorded so far.
    pub fn requests(&self) -> Vec<Request> {
        self.seen.borrow().requests.clone()
    }

    /// How many requests have arrived, recorded or not.
    pub fn request_count(&self) -> usize {
        self.seen.borrow().request_count
    }

    /// How many connections were accepted.
    pub fn connections(&self) -> usize {
        self.seen.borrow().connections
    }

    /// Waits until `count` requests have arrived. Panics after a minute.
    pub async fn wait_for_requests(&self, count: usize) {
        self.wait_for("the requests did not arrive", |seen| {
            seen.request_count >= count
        })
        .await;
    }

    /// Waits until a client has left before its response was complete. Panics after a minute.
    pub async fn wait_for_hang_up(&self) {
        self.wait_for("no client hung up", |seen| seen.hang_ups > 0)
            .await;
    }

    async fn wait_for(&self, complaint: &str, condition: impl FnMut(&Seen) -> bool) {
        let mut seen = self.seen.clone();
        tokio::time::timeout(PATIENCE, seen.wait_for(condition))
            .await
            .expect(complaint)
            .expect(complaint);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// The settings of a [`Server`] that has not started.
pub struct ServerBuilder {
    addr: SocketAddr,
    tls: Option<TlsAcceptor>,
    record: bool,
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder")
            .field("addr", &self.addr)
            .finish_non_exhaustive()
    }
}

impl ServerBuilder {
    /// Listens on this loopback address, such as `[127, 0, 0, 2]`.
    pub fn ip(mut self, ip: impl Into<IpAddr>) -> Self {
        self.addr.set_ip(ip.into());
        assert!(
            self.addr.ip().is_loopback(),
            "test servers listen only on loopback"
        );
        self
    }

    /// Listens on this port instead of any free one.
    pub fn port(mut self, port: u16) -> Self {
        self.addr.set_port(port);
        self
    }

    /// Speaks TLS, with a certificate from `authority` for these host names or addresses.
    pub fn tls(self, authority: &Authority, names: &[&str]) -> Self {
        Self {
            tls: Some(authority.acceptor(names)),
            ..self
        }
    }

    /// Counts requests without keeping them, for benchmarks.
    pub fn unrecorded(self) -> Self {
        Self {
            record: false,
            ..self
        }
    }

    /// Starts serving these responses in order, and then status 500.
    pub fn queue(self, responses: impl IntoIterator<Item = Response>) -> Server {
        let queue = Mutex::new(VecDeque::from_iter(responses));
        self.start(move |_| {
            let next = queue.lock().unwrap().pop_front();
            next.unwrap_or_else(|| {
                Response::text("the test server's script has run out").status(500)
            })
        })
    }

    /// Starts answering each request with `handler`, which must not block.
    pub fn start(self, handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Server {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let socket = if self.addr.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }
        .unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket
            .bind(self.addr)
            .unwrap_or_else(|error| panic!("cannot listen on {}: {error}", self.addr));
        let listener = {
            let _inside = runtime.enter();
            socket.listen(BACKLOG).unwrap()
        };
        let addr = listener.local_addr().unwrap();
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let (report, seen) = watch::channel(Seen::default());
        let script = Script {
            handler: Box::new(handler),
            tls: self.tls,
            record: self.record,
            report,
        };
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || {
            runtime.spawn(Arc::new(script).accept(listener));
            let _ = runtime.block_on(stopped);
        });
        Server {
            addr,
            scheme,
            seen,
            running: Some((stop, thread)),
        }
    }
}

struct Script {
    handler: Box<dyn Fn(&Request) -> Response + Send + Sync>,
    tls: Option<TlsAcceptor>,
    record: bool,
    report: watch::Sender<Seen>,
}

impl Script {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            let (stream, _) = listener
                .accept()
                .await
                .expect("the test server accepts (see `ulimit -n`)");
            self.report.send_modify(|seen| seen.connections += 1);
            let _ = stream.set_nodelay(true);
            let script = self.clone();
            tokio::spawn(async move {
                match &script.tls {
                    None => script.serve(stream).await,
                    Some(tls) => {
                        if let Ok(stream) = tls.accept(stream).await {
                            script.serve(stream).await;
                        }
                    }
                }
            });
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite) {
        let (input, mut output) = tokio::io::split(stream);
        let mut input = BufReader::new(input);
        while let Ok(request) = Request::read(&mut input).await {
            let response = (self.handler)(&request);
            let last = request
                .header("connection")
                .is_some_and(|value| value.eq_ignore_ascii_case("close"));
            self.report.send_modify(|seen| {
                seen.request_count += 1;
                seen.requests.extend(self.record.then_some(request));
            });
            let reusable = tokio::select! {
                biased;
                written = response.write(&mut output) => written.ok(),
                () = closed(&mut input) => None,
            };
            match reusable {
                Some(true) if !last => {}
                Some(_) => return,
                None => return self.report.send_modify(|seen| seen.hang_ups += 1),
            }
        }
    }
}

/// Ends when the client closes its side. A pipelined request stays in the buffer.
async fn closed(input: &mut (impl AsyncBufRead + Unpin)) {
    if input.fill_buf().await.is_ok_and(|bytes| !bytes.is_empty()) {
        future::pending().await
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use super::*;

    fn send(server: &Server, requests: &str) -> TcpStream {
        let mut stream = TcpStream::connect(server.addr()).unwrap();
        stream.write_all(requests.as_bytes()).unwrap();
        stream
    }

    #[test]
    fn one_connection_serves_the_queue_in_order() {
        let server = Server::queue([
            Response::new(201).body("a"),
            Response::new(200).body("bc").split(1).then_drop(),
        ]);
        let requests = "POST /a HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}\
                        POST /b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n";
        let mut answer = String::new();
        send(&server, requests).read_to_string(&mut answer).unwrap();
        assert_eq!(
            answer,
            "HTTP/1.1 201 Scripted\r\ncontent-length: 1\r\n\r\na\
             HTTP/1.1 200 Scripted\r\ntransfer-encoding: chunked\r\n\r\n1\r\nb\r\n1\r\nc\r\n"
        );
        let bodies: Vec<_> = server
            .requests()
            .into_iter()
            .map(|request| request.body)
            .collect();
        assert_eq!(
            (bodies, server.connections()),
            (vec![b"{}".to_vec(), b"x".to_vec()], 1)
        );
    }

    #[tokio::test]
    async fn holds_many_connections_and_notices_a_hang_up() {
        let server = Server::start(|_| Response::silence());
        let mut clients: Vec<_> = (0..100)
            .map(|_| send(&server, "GET / HTTP/1.1\r\n\r\n"))
            .collect();
        server.wait_for_requests(100).await;
        clients.pop();
        server.wait_for_hang_up().await;
        drop(server);
        assert_eq!(clients[0].read(&mut [0]).unwrap(), 0);
    }
}
