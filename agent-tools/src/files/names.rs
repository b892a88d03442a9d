//! File names as a model types them and as it is shown them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use agent_core::tool::ToolError;
use agent_jail::fs::{Entry, Jail};
use unicode_normalization::UnicodeNormalization;

use super::error::Result;

/// The size that a file system gives a folder of about a thousand names.
const SMALL_FOLDER_BYTES: u64 = 32 << 10;
/// The spaces that keyboards and operating systems put in names.
const SPACES: [&str; 4] = [" ", "\u{A0}", "\u{202F}", "\u{3000}"];

/// A path from a model, spelled as on disk.
pub(super) struct Spelled {
    pub path: PathBuf,
    /// A line for the result if the spelling changed, or else empty.
    pub note: String,
}

impl Spelled {
    /// Replaces a name that does not exist with its only look-alike, since a model cannot tell the two apart.
    pub fn new(jail: &Jail, typed: &str) -> Result<Self> {
        let missing = |path: &Path| jail.entry(path).is_err_and(|error| error.is_not_found());
        let mut path = PathBuf::new();
        if missing(typed.as_ref()) {
            if needs_a_shell(typed)
                && Path::new(typed)
                    .iter()
                    .take(1)
                    .any(|it| missing(it.as_ref()))
            {
                let text = format!(
                    "{typed:?} is not expanded as a shell would, and is outside the working directory. Use a \
                     relative path, and put ./ before it if you mean that very name."
                );
                return Err(ToolError::new("lexical_escape", text));
            }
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
}

/// Whether the path starts with a home, a variable, a drive or a scheme. `$id.tsx` and `~$draft.docx` are names.
pub(super) fn needs_a_shell(path: &str) -> bool {
    let (first, rest) = path.split_once(['/', '\\']).unzip();
    let is_variable = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
    };
    match first.unwrap_or(path).split_at_checked(1) {
        Some(("~", user)) => user.is_empty() || rest.is_some(),
        Some(("$", name)) => is_variable(name) || name.starts_with(['{', '(']),
        Some(("%", name)) => name.strip_suffix('%').is_some_and(is_variable),
        Some((_, ":")) => rest.is_some(),
        _ => {
            first.is_some_and(|it| it.ends_with(':')) && rest.is_some_and(|it| it.starts_with('/'))
        }
    }
}

fn look_alike(jail: &Jail, dir: &Path, name: &OsStr) -> Result<Option<Entry>> {
    let wanted = appearance(name);
    if name.is_ascii() && !wanted.contains(' ') {
        return Ok(None);
    }
    let Ok(folder) = jail.entry(dir) else {
        return Ok(None);
    };
    // Listing a large folder for each new file would cost the square of its size.
    let mut twins = match folder.metadata() {
        Ok(metadata) if metadata.size > SMALL_FOLDER_BYTES => usual_spellings(&wanted)
            .filter_map(|name| jail.entry(dir.join(name)).ok())
            .collect(),
        _ => folder.read_dir().map_or(Vec::new(), |it| it.entries),
    };
    twins.retain(|twin| appearance(twin.name()) == wanted);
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

/// Both normal forms of `name`, each with one of its spaces, or all of them, of another kind.
fn usual_spellings(name: &str) -> impl Iterator<Item = String> {
    let mut spellings = BTreeSet::new();
    for form in [name.to_owned(), name.nfd().collect()] {
        for space in SPACES {
            spellings.insert(form.replace(' ', space));
            let places = form.match_indices(' ').map(|(at, _)| at);
            spellings.extend(places.map(|at| [&form[..at], space, &form[at + 1..]].concat()));
        }
    }
    spellings.into_iter()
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
