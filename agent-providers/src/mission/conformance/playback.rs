//! Canned output in place of a provider's programs.

use std::sync::Mutex;

use agent_jail::process::Stream;
use async_trait::async_trait;

use crate::mission::job::Launcher;
use crate::mission::output::Output;
use crate::mission::support::lock;
use crate::mission::{Failure, Invocation, Job};

/// A size that cuts through lines and characters alike.
const READ_BYTES: usize = 7;

#[derive(Debug, Default)]
pub(super) struct Playback {
    /// What each program prints, in turn. Any further one prints nothing.
    pub outputs: Vec<Vec<u8>>,
    /// Whether the last of them then exits with an error.
    pub fails: bool,
    pub asked: Mutex<Vec<Invocation>>,
}

#[async_trait]
impl Launcher for Playback {
    async fn launch(
        &self,
        job: &Job,
        invocation: &Invocation,
        output: &mut Output<'_>,
    ) -> Result<Option<String>, Failure> {
        job.ceiling
            .admit(invocation)
            .map_err(|excess| job.overreach(excess))?;
        let turn = lock(&self.asked).len();
        lock(&self.asked).push(invocation.clone());
        let printed = self.outputs.get(turn).map_or(&[][..], Vec::as_slice);
        for bytes in printed.chunks(READ_BYTES) {
            output.push(Stream::Stdout, bytes);
        }
        let is_last = turn + 1 >= self.outputs.len();
        Ok((self.fails && is_last).then(|| "exited with status 1".into()))
    }
}
