//! Serves the proxy for one command, and notes what it refuses.

use std::net::TcpListener;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

use crate::net::proxy::EgressProxy;
use crate::net::{HostPattern, NetGuard, Refusal};

const MAX_KEPT: usize = 32;

type Listener = Arc<dyn Fn(&Refusal) + Send + Sync>;

#[derive(Clone, Default)]
pub(in crate::process) struct Egress {
    pub guard: NetGuard,
    pub listener: Option<Listener>,
}

/// A proxy that runs until this is dropped.
#[derive(Debug)]
pub(in crate::process) struct Route {
    _proxy: EgressProxy,
    refusals: Arc<Mutex<Vec<Refusal>>>,
}

impl Egress {
    pub fn serve(&self, socket: TcpListener, allowed: &[HostPattern]) -> io::Result<Route> {
        let refusals = Arc::<Mutex<Vec<Refusal>>>::default();
        let (kept, listener) = (refusals.clone(), self.listener.clone());
        let note = move |refusal: Refusal| {
            listener.iter().for_each(|listener| listener(&refusal));
            let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
            if kept.len() < MAX_KEPT && !kept.contains(&refusal) {
                kept.push(refusal);
            }
        };
        Ok(Route {
            _proxy: EgressProxy::start(socket, allowed.to_vec(), self.guard.clone(), note)?,
            refusals,
        })
    }
}

impl Route {
    pub fn refusals(&self) -> Vec<Refusal> {
        self.refusals
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

impl fmt::Debug for Egress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Egress")
            .field("guard", &self.guard)
            .finish_non_exhaustive()
    }
}
