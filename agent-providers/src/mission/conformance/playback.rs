//! Canned output in place of a provider's programs.

use std::sync::Mutex;

use agent_jail::process::Stream;

use crate::mission::Invocation;
use crate::mission::output::Output;
use crate::mission::support::lock;

/// A size that cuts through lines and characters alike.
const READ_BYTES: usize = 7;

#[derive(Debug, Default)]
pub(in crate::mission) struct Playback {
    /// What each program prints, in turn. Any further one prints nothing.
    pub(super) outputs: Vec<Vec<u8>>,
    /// Whether the last of them then exits with an error.
    pub(super) fails: bool,
    pub(super) asked: Mutex<Vec<Invocation>>,
}

impl Playback {
    /// How the program failed, if it did.
    pub fn play(&self, invocation: &Invocation, output: &mut Output<'_>) -> Option<String> {
        let turn = lock(&self.asked).len();
        lock(&self.asked).push(invocation.clone());
        let printed = self.outputs.get(turn).map_or(&[][..], Vec::as_slice);
        printed
            .chunks(READ_BYTES)
            .for_each(|bytes| output.push(Stream::Stdout, bytes));
        (self.fails && turn + 1 >= self.outputs.len()).then(|| "exited with status 1".into())
    }
}
