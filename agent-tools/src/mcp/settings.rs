//! What a host can choose for a server on any transport.

use std::collections::BTreeSet;
use std::time::Duration;

#[derive(Debug, Clone)]
pub(super) struct Settings {
    pub name: String,
    pub only: Option<BTreeSet<String>>,
    pub except: BTreeSet<String>,
    pub trusts_hints: bool,
    pub offers_resources: bool,
    pub reconnects: bool,
    pub startup_timeout: Duration,
    pub call_timeout: Duration,
    pub max_message_bytes: usize,
}

impl Settings {
    pub fn new(name: String, max_message_bytes: usize) -> Self {
        Self {
            name,
            only: None,
            except: BTreeSet::new(),
            trusts_hints: false,
            offers_resources: false,
            reconnects: false,
            startup_timeout: Duration::from_secs(30),
            call_timeout: Duration::from_secs(120),
            max_message_bytes,
        }
    }

    /// With no `_` in a server's name, no server can spell the name of another's tool.
    pub fn has_valid_name(&self) -> bool {
        let is_portable = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        (1..=32).contains(&self.name.len()) && self.name.bytes().all(is_portable)
    }
}
