//! A network between a store and its server, on which a chosen statement goes wrong.

use std::io;
use std::sync::{Arc, Mutex};

use agent_durable::postgres::PostgresStore;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};

use crate::server::Postgres;

/// The message with which the server says that a statement is over, and committed.
const READY: &[u8] = b"Z\0\0\0\x05I";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The connection is cut before the server gets the statement.
    LoseRequest,
    /// The connection is cut once the server has committed.
    LoseAnswer,
    /// The server commits, and the connection stays open and silent for ever.
    SwallowAnswer,
    /// The connection is cut, and the server gets the statement only at [`Proxy::deliver`].
    DelayRequest,
}

pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    armed: Mutex<Option<(&'static str, Fault)>>,
    is_frozen: watch::Sender<bool>,
    deliver: Notify,
    delivered: Notify,
}

impl Proxy {
    pub async fn to(server: &Postgres) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            shared: Arc::default(),
        };
        let shared = proxy.shared.clone();
        let port = server.port();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, port, shared.clone()));
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        let port = self.port;
        format!("postgres://postgres:hunter2@127.0.0.1:{port}/postgres")
    }

    pub async fn store(&self) -> PostgresStore {
        PostgresStore::connect(&self.url()).await.unwrap()
    }

    /// Runs `work`, of which the first statement that holds `marker` meets `fault`. All traffic then waits for `meanwhile`.
    pub async fn strike<T>(
        &self,
        marker: &'static str,
        fault: Fault,
        work: impl Future<Output = T>,
        meanwhile: impl Future<Output = ()>,
    ) -> T {
        *self.shared.armed.lock().unwrap() = Some((marker, fault));
        let mut work = std::pin::pin!(work);
        let interlude = async {
            let mut is_frozen = self.shared.is_frozen.subscribe();
            is_frozen.wait_for(|&is_frozen| is_frozen).await.unwrap();
            meanwhile.await;
            self.set_frozen(false);
        };
        tokio::select! {
            () = interlude => work.await,
            _ = &mut work => panic!("the work ended before its fault"),
        }
    }

    /// While it is frozen, it takes connections and passes nothing on.
    pub fn set_frozen(&self, is_frozen: bool) {
        self.shared.is_frozen.send_replace(is_frozen);
    }

    /// Gives the server the delayed statement, and waits until it is done with it.
    pub async fn deliver(&self) {
        self.shared.deliver.notify_one();
        self.shared.delivered.notified().await;
    }
}

async fn relay(mut client: TcpStream, port: u16, shared: Arc<Shared>) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut is_frozen = shared.is_frozen.subscribe();
    let (request, fault) = loop {
        tokio::select! {
            answer = read(&mut server) => client.write_all(&answer?).await?,
            request = read(&mut client) => {
                let request = request?;
                is_frozen.wait_for(|&is_frozen| !is_frozen).await.unwrap();
                let is_marked = |(marker, _): &mut (&str, _)| String::from_utf8_lossy(&request).contains(*marker);
                if let Some((_, fault)) = shared.armed.lock().unwrap().take_if(is_marked) {
                    break (request, fault);
                }
                server.write_all(&request).await?;
            }
        }
    };
    if matches!(fault, Fault::LoseAnswer | Fault::SwallowAnswer) {
        commit(&mut server, &request).await?;
    }
    shared.is_frozen.send_replace(true);
    match fault {
        Fault::LoseRequest | Fault::LoseAnswer => {}
        Fault::SwallowAnswer => std::future::pending().await,
        Fault::DelayRequest => {
            drop(client);
            shared.deliver.notified().await;
            commit(&mut server, &request).await?;
            shared.delivered.notify_one();
        }
    }
    Ok(())
}

async fn commit(server: &mut TcpStream, request: &[u8]) -> io::Result<()> {
    server.write_all(request).await?;
    let mut answer = Vec::new();
    while !answer.ends_with(READY) {
        answer.extend(read(server).await?);
    }
    Ok(())
}

async fn read(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1 << 16);
    match stream.read_buf(&mut bytes).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(bytes),
    }
}
