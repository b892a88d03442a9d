//! One record of each tool call, which holds no tool output.

mod chain;
mod file;
mod masks;
mod plain;
mod record;
mod shell;
mod sink;
mod summary;
mod verify;

pub use chain::ChainHead;
pub use file::JsonLinesSink;
pub use record::{ArgumentsDigest, AuditRecord, Decider};
pub use sink::{AuditSink, MemorySink, TracingSink};
pub use verify::{ChainError, verify_chain, verify_rotated_chain};
