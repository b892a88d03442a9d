//! The changes of a mission as a unified diff.

use std::path::Path;
use std::time::{Duration, Instant};

use agent_core::capability::ChangeKind;
use agent_jail::diff;

const MAX_BYTES: usize = 16 << 20;
/// After this long the diff is still right, but no longer the shortest.
const TIME_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Diff {
    text: String,
    left_out: usize,
    deadline: Instant,
}

impl Diff {
    pub fn new() -> Self {
        Self {
            text: String::new(),
            left_out: 0,
            deadline: Instant::now() + TIME_LIMIT,
        }
    }

    /// A side is `None` if its content is not at hand, and empty if the file does not exist.
    pub fn add(&mut self, path: &Path, kind: ChangeKind, old: Option<&[u8]>, new: Option<&[u8]>) {
        if self.text.len() > MAX_BYTES {
            self.left_out += 1;
            return;
        }
        let existed = kind != ChangeKind::Added;
        let exists = kind != ChangeKind::Removed;
        self.text += &match (old.and_then(text), new.and_then(text)) {
            (Some(old), Some(new)) if old != new => {
                let old = existed.then_some(old);
                let new = exists.then_some(new);
                diff::of_file(path, old, new, self.deadline)
            }
            _ => {
                let from = diff::label("a", path, existed);
                let to = diff::label("b", path, exists);
                format!("Files {from} and {to} differ\n")
            }
        };
    }

    pub fn finish(self) -> String {
        match self.left_out {
            0 => self.text,
            count => self.text + &format!("[{count} more files differ]\n"),
        }
    }
}

fn text(content: &[u8]) -> Option<&str> {
    let text = str::from_utf8(content).ok()?;
    (!text.contains('\0')).then_some(text)
}
