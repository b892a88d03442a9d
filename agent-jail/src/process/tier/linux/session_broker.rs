//! Starts a command that has namespaces, with a broker on top.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread;

use rustix::io::Errno;

use super::broker::{self, Broker, Files, Membership, View};
use super::landlock::Ruleset;
use super::spawn::{self, Failed, Handover};
use crate::process::error::SandboxError;
use crate::process::guard::Guard;

/// All that the broker needs.
pub struct SessionBroker {
    /// The broker's own Landlock domain. It can read the command's memory only if the command's lies inside.
    pub broker_ruleset: Ruleset,
    pub handover: Handover,
    pub view: View,
    pub guard: Arc<Guard>,
}

impl SessionBroker {
    /// Calls `start` on a new thread, inside the broker's Landlock domain. That thread lasts as long as the broker,
    /// since its end would kill the command.
    pub fn start<T: Send + 'static>(
        self,
        start: impl FnOnce(Option<&Handover>) -> Result<T, Failed> + Send + 'static,
    ) -> Result<T, Failed> {
        let (tell, told) = mpsc::channel();
        let run = move || match self.start_in_broker_domain(start) {
            Ok((started, broker)) => {
                drop(tell.send(Ok(started)));
                drop(broker.join());
            }
            Err(failed) => drop(tell.send(Err(failed))),
        };
        broker::spawn_thread(run).map_err(SandboxError::os("start a thread"))?;
        let started = told.recv().map_err(io::Error::other);
        started.map_err(SandboxError::os("start the broker"))?
    }

    fn start_in_broker_domain<T>(
        self,
        start: impl FnOnce(Option<&Handover>) -> Result<T, Failed>,
    ) -> Result<(T, thread::JoinHandle<()>), Failed> {
        spawn::restrict_this_thread(&self.broker_ruleset)?;
        let handover = Arc::new(self.handover);
        let (tell, failure) = mpsc::channel();
        let receiver = handover.clone();
        let serve = move || {
            let broker = listen(&receiver, self.view, self.guard);
            let broker = broker.inspect_err(|errno| _ = tell.send(*errno));
            drop((tell, receiver));
            if let Ok(mut broker) = broker {
                broker.serve(None);
            }
        };
        let broker = broker::spawn_thread(serve).map_err(SandboxError::os("start a thread"))?;
        let started = start(Some(&handover));
        handover.close();
        match failure.recv() {
            // The broker's error comes first, since the child mistakes a broker that is gone for a kernel without
            // support.
            Ok(errno) if errno != Errno::SRCH => {
                Err(SandboxError::os("start the broker")(errno).into())
            }
            _ => Ok((started?, broker)),
        }
    }
}

fn listen(handover: &Handover, view: View, guard: Arc<Guard>) -> rustix::io::Result<Broker> {
    let [listener, root] = broker::receive_listener(handover.receiver(), None)?;
    spawn::drop_capabilities()?;
    let files = Files::new(view, root, guard, Membership::MountNamespace)?;
    Broker::new(listener, files, None)
}
