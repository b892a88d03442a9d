//! Remembers the text that tools put into results, so that it is known when a model writes it back.

use std::collections::HashSet;
use std::sync::Mutex;

use agent_core::text::MASK;
use agent_core::tool::ToolContext;

use crate::lock::lock;

/// Of one result. A page that is written back has its first masks too.
const MOST_MASKS: usize = 32;
const MOST_REMEMBERED: usize = 100_000;

/// A line of a result that is not what it stands for.
#[derive(Clone, Copy)]
pub(crate) enum StandIn<'a> {
    /// It holds a mask, and is known by what comes before that.
    Masked(&'a str),
    /// A tool wrote it, such as to mark a cut.
    Notice(&'a str),
    /// It begins with its number, and is from a file with this extension.
    #[cfg(feature = "files")]
    Numbered(&'a str, &'a str),
}

/// For calls outside a run, whose state does not last.
#[derive(Default)]
struct Remembered(Mutex<HashSet<String>>);

impl StandIn<'_> {
    pub fn record(self, cx: &ToolContext) {
        let key = self.key();
        // A run that is full still has the toolbox's memory.
        _ = cx.state().set(&key, &true);
        let remembered = cx.shared::<Remembered>();
        let mut keys = lock(&remembered.0);
        if keys.len() == MOST_REMEMBERED {
            keys.clear();
        }
        keys.insert(key);
    }

    pub fn was_shown(self, cx: &ToolContext) -> bool {
        let (key, remembered) = (self.key(), cx.shared::<Remembered>());
        let keys = lock(&remembered.0);
        keys.contains(&key) || cx.state().get::<bool>(&key).is_some()
    }

    /// FNV-1a, because a stored key must mean the same to every build.
    fn key(self) -> String {
        let parts = match self {
            Self::Masked(line) => ["masked", line.split(MASK).next().unwrap_or(line), ""],
            Self::Notice(line) => ["notice", line, ""],
            #[cfg(feature = "files")]
            Self::Numbered(line, extension) => ["numbered", line, extension],
        };
        let bytes = parts.iter().flat_map(|part| part.trim().bytes().chain([0]));
        let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        format!("shown:{hash:016x}")
    }
}

/// Records the `lines` in which a secret was masked, and returns a line for the result if there are any.
pub(crate) fn note_masks<'a>(cx: &ToolContext, lines: impl Iterator<Item = &'a str>) -> String {
    let mut note = String::new();
    for line in lines.filter(|line| line.contains(MASK)).take(MOST_MASKS) {
        StandIn::Masked(line).record(cx);
        note = format!(
            "\n[a secret is masked as {MASK}, which is not in the file itself; edit_file keeps the real value]"
        );
    }
    note
}
