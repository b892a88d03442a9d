//! Starts a command that has namespaces, with a broker on top.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread;

use rustix::io::Errno;

use super::broker::{self, Broker, Family, Files, View};
use super::landlock::Ruleset;
use super::spawn::{self, Failed, Handover};
use crate::process::error::SandboxError;
use crate::process::guard::Guard;

/// All that the broker needs.
pub struct Brokering {
    /// The broker's own Landlock domain. It can read the command's memory only if the command's lies inside.
    pub wall: Ruleset,
    pub handover: Handover,
    pub view: View,
    pub guard: Arc<Guard>,
}

impl Brokering {
    /// Calls `start` behind the wall, on a thread that lasts as long as the broker. Its end would kill the command.
    pub fn start<T: Send + 'static>(
        self,
        start: impl FnOnce(Option<&Handover>) -> Result<T, Failed> + Send + 'static,
    ) -> Result<T, Failed> {
        let (tell, told) = mpsc::channel();
        let run = move || match self.start_behind_the_wall(start) {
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

    fn start_behind_the_wall<T>(
        self,
        start: impl FnOnce(Option<&Handover>) -> Result<T, Failed>,
    ) -> Result<(T, thread::JoinHandle<()>), Failed> {
        spawn::restrict_this_thread(&self.wall)?;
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
            // This comes first, as the command takes a broker that is gone for a kernel that has none.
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
    let files = Files::new(view, root, guard, Family::MountNamespace)?;
    Broker::new(listener, files, None)
}
