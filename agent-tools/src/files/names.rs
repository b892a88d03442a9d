//! File names as a model types them and as it is shown them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use agent_core::tool::ToolError;
use agent_jail::fs::{Entry, Jail};
use unicode_normalization::UnicodeNormalization;

use super::call::{Call, Result, refused};
use super::reviewed;

/// A path from a model, spelled as on disk.
pub(super) struct Spelled {
    pub path: PathBuf,
    /// A line for the result if the spelling changed, or else empty.
    pub note: String,
}

impl Spelled {
    /// Takes each name that does not exist for its one look-alike, which a model cannot tell from it.
    pub fn new(jail: &Jail, typed: &str) -> Result<Self> {
        let missing = |path: &Path| jail.entry(path).is_err_and(|error| error.is_not_found());
        let mut path = PathBuf::new();
        if missing(typed.as_ref()) {
            for name in Path::new(typed) {
                let twin = if missing(&path.join(name)) {
                    look_alike(jail, &path, name)?
                } else {
                    None
                };
                path.push(twin.as_ref().map_or(name, Entry::name));
            }
        }
        if path.as_os_str().is_empty() || path == Path::new(typed) {
            return Ok(Self {
                path: typed.into(),
                note: String::new(),
            });
        }
        Ok(Self {
            note: format!("\n[used the look-alike name {path:?}]"),
            path,
        })
    }

    pub fn entry(&self, call: &Call) -> Result<Entry> {
        let entry = call.workspace.jail.entry(&self.path).map_err(refused)?;
        reviewed::check_read(call, entry.path())?;
        Ok(entry)
    }
}

fn look_alike(jail: &Jail, dir: &Path, name: &OsStr) -> Result<Option<Entry>> {
    let Ok(listing) = jail.entry(dir).and_then(|dir| dir.read_dir()) else {
        return Ok(None);
    };
    let wanted = appearance(name);
    let mut twins: Vec<_> = listing
        .entries
        .into_iter()
        .filter(|it| appearance(it.name()) == wanted)
        .collect();
    if twins.len() > 1 {
        let names: Vec<_> = twins
            .iter()
            .map(|twin| twin.name().to_string_lossy().escape_default().to_string())
            .collect();
        let text = format!(
            "{name:?} does not exist, and several names look like it: {}. Give one exactly.",
            names.join(", ")
        );
        return Err(ToolError::new("ambiguous_path", text));
    }
    Ok(twins.pop())
}

fn appearance(name: &OsStr) -> String {
    name.to_string_lossy()
        .nfc()
        .map(|c| if c.is_whitespace() { ' ' } else { c })
        .collect()
}

/// A path on one line: a name cannot forge further lines of a result.
pub(super) fn shown(path: &Path) -> String {
    match path.to_string_lossy() {
        text if text.is_empty() => ".".into(),
        text if text.contains(char::is_control) => format!("{text:?}"),
        text => text.into_owned(),
    }
}
