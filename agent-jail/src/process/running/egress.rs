//! Serves the proxy for the commands that share a network, and notes what it refuses.

use std::net::TcpListener;
use std::sync::{Arc, Mutex, Weak};
use std::{fmt, io};

use crate::net::proxy::EgressProxy;
use crate::net::{HostPattern, NetGuard, Refusal};
use crate::sync::lock;

const MAX_KEPT: usize = 32;

type Listener = Arc<dyn Fn(&Refusal) + Send + Sync>;
type Log = Mutex<Vec<Refusal>>;

/// The host's settings for the proxy.
#[derive(Clone, Default)]
pub struct Egress {
    pub guard: NetGuard,
    pub listener: Option<Listener>,
}

/// The proxy of one network. It runs while any of that network's commands does.
#[derive(Debug, Default)]
pub struct Route(Mutex<Weak<Proxy>>);

#[derive(Debug)]
struct Proxy {
    _server: EgressProxy,
    logs: Arc<Mutex<Vec<Weak<Log>>>>,
}

/// What was refused since one command started. It keeps the proxy running.
#[derive(Debug)]
pub struct Refusals {
    _proxy: Arc<Proxy>,
    log: Arc<Log>,
}

impl Route {
    /// Serves `socket`, unless the proxy already runs.
    pub fn join(
        &self,
        egress: &Egress,
        socket: TcpListener,
        allowed: &[HostPattern],
    ) -> io::Result<Refusals> {
        let mut running = lock(&self.0);
        let proxy = match running.upgrade() {
            Some(proxy) => proxy,
            None => Arc::new(Proxy::start(egress, socket, allowed)?),
        };
        *running = Arc::downgrade(&proxy);
        let log = Arc::default();
        let mut logs = lock(&proxy.logs);
        logs.retain(|log| log.strong_count() > 0);
        logs.push(Arc::downgrade(&log));
        drop(logs);
        Ok(Refusals { _proxy: proxy, log })
    }
}

impl Proxy {
    fn start(egress: &Egress, socket: TcpListener, allowed: &[HostPattern]) -> io::Result<Self> {
        let logs = Arc::<Mutex<Vec<Weak<Log>>>>::default();
        let readers = logs.clone();
        let listener = egress.listener.clone();
        let note = move |refusal: Refusal| {
            listener.iter().for_each(|listener| listener(&refusal));
            for log in lock(&readers).iter().filter_map(Weak::upgrade) {
                let mut kept = lock(&log);
                if kept.len() < MAX_KEPT && !kept.contains(&refusal) {
                    kept.push(refusal.clone());
                }
            }
        };
        Ok(Self {
            _server: EgressProxy::start(socket, allowed.to_vec(), egress.guard.clone(), note)?,
            logs,
        })
    }
}

impl Refusals {
    pub fn list(&self) -> Vec<Refusal> {
        lock(&self.log).clone()
    }
}

impl fmt::Debug for Egress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Egress")
            .field("guard", &self.guard)
            .finish_non_exhaustive()
    }
}
