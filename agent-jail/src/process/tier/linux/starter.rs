//! The thread from which a session's commands descend.
//!
//! Landlock lets a process connect to a Unix socket if both ends inherited the layer that guards sockets. Each
//! command has a layer of its own, which keeps the others from tracing it. So sockets are guarded by one layer
//! more, which this thread holds for them all.

use std::io;
use std::sync::mpsc;
use std::thread;

use super::landlock::Ruleset;
use super::spawn::{self, Failed};
use crate::process::error::SandboxError;

type Job = Box<dyn FnOnce() + Send>;

/// Dropping this ends the thread, and so kills any command that it started.
#[derive(Debug)]
pub struct Starter(mpsc::Sender<Job>);

impl Starter {
    pub fn new(layer: Option<Ruleset>) -> Result<Self, Failed> {
        let (jobs, queue) = mpsc::channel::<Job>();
        thread::Builder::new()
            .name("sandbox-session".into())
            .spawn(move || queue.into_iter().for_each(|job| job()))
            .map_err(SandboxError::os("start a thread"))?;
        let starter = Self(jobs);
        if let Some(layer) = layer {
            starter.run(move || spawn::restrict_this_thread(&layer))?;
        }
        Ok(starter)
    }

    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T, Failed> + Send + 'static,
    ) -> Result<T, Failed> {
        let (tell, told) = mpsc::channel();
        // If the thread is gone, so is `tell`.
        drop(self.0.send(Box::new(move || drop(tell.send(job())))));
        let outcome = told.recv().map_err(io::Error::other);
        outcome.map_err(SandboxError::os("reach the session's thread"))?
    }
}
