use std::fmt::Debug;

use super::context::Context;

/// Maps one harness's records, and remembers what later records need.
pub(super) trait Dialect: Debug + Send + Sync {
    /// Emits the events of one record, which begins with `{`. After an error it is called again with the lone
    /// surrogates replaced, and must not repeat an event.
    fn map(&mut self, record: &str, cx: &mut Context) -> serde_json::Result<()>;

    /// Takes a record that could not be read.
    fn reject(&mut self, _record: &[u8], _cx: &mut Context) {}
}
