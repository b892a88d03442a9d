//! The changes of a mission as a unified diff.

use std::path::Path;
use std::time::{Duration, Instant};

use agent_core::capability::ChangeKind;
use similar::TextDiff;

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
        let from = if kind == ChangeKind::Added {
            "/dev/null".into()
        } else {
            label("a", path)
        };
        let to = if kind == ChangeKind::Removed {
            "/dev/null".into()
        } else {
            label("b", path)
        };
        self.text += &match (old.and_then(lines), new.and_then(lines)) {
            (Some(old), Some(new)) if old != new => {
                let diff = TextDiff::configure()
                    .deadline(self.deadline)
                    .newline_terminated(true)
                    .diff_slices(&old, &new);
                diff.unified_diff().header(&from, &to).to_string()
            }
            _ => format!("Files {from} and {to} differ\n"),
        };
    }

    pub fn finish(self) -> String {
        match self.left_out {
            0 => self.text,
            count => self.text + &format!("[{count} more files differ]\n"),
        }
    }
}

fn lines(content: &[u8]) -> Option<Vec<&str>> {
    Some(
        str::from_utf8(content)
            .ok()
            .filter(|text| !text.contains('\0'))?
            .split_inclusive('\n')
            .collect(),
    )
}

/// Quoted as git does it, so that a name cannot pass for another line of the diff.
fn label(side: &str, path: &Path) -> String {
    let name = format!("{side}/{}", path.display());
    if name.contains(|letter: char| letter.is_control() || " \"\\".contains(letter)) {
        format!("{name:?}")
    } else {
        name
    }
}
