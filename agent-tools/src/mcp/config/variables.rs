//! What `${NAME}` and `~` stand for.

use std::collections::BTreeMap;
use std::path::Path;

use agent_core::text::Secret;

/// Of defaults within defaults.
const MAX_NESTING: usize = 8;
/// Of all that one entry's variables stand for. No kernel would pass on more.
const MAX_EXPANDED_BYTES: usize = 2 << 20;

/// The values that a configuration can refer to. `Debug` shows none.
#[derive(Debug, Clone)]
pub struct Variables(BTreeMap<String, Secret>);

impl Variables {
    /// Only `${workspaceFolder}` and its kin, from the absolute path of the workspace.
    pub fn new(workspace: impl AsRef<Path>) -> Self {
        let workspace = workspace.as_ref();
        let folder = workspace.to_string_lossy();
        let name = workspace.file_name().unwrap_or_default().to_string_lossy();
        Self(BTreeMap::new())
            .with("workspaceFolder", &*folder)
            .with("workspaceRoot", &*folder)
            .with("CLAUDE_PROJECT_DIR", &*folder)
            .with("workspaceFolderBasename", name)
            .with("pathSeparator", "/")
            .with("/", "/")
    }

    /// Those, and the host's environment. A server gets only the variables that its entry names.
    pub fn from_env(workspace: impl AsRef<Path>) -> Self {
        let mut variables = Self::new(workspace);
        for (name, value) in std::env::vars_os() {
            if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
                variables.0.entry(name).or_insert(value.into());
            }
        }
        variables
    }

    /// Sets one. `HOME` is also `~` and `${userHome}`, and VS Code's `${input:key}` is named `input:key`.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.insert(name.into(), Secret::new(value));
        self
    }
}

/// Expands the text of one entry. A value is never expanded in its turn.
pub(super) struct Expander<'a> {
    variables: &'a Variables,
    used: BTreeMap<String, Secret>,
    bytes: usize,
}

impl<'a> Expander<'a> {
    pub fn new(variables: &'a Variables) -> Self {
        Self {
            variables,
            used: BTreeMap::new(),
            bytes: 0,
        }
    }

    pub fn into_used(self) -> BTreeMap<String, Secret> {
        self.used
    }

    pub fn expand(&mut self, text: &str) -> Result<String, String> {
        self.expand_within(text, MAX_NESTING)
    }

    /// Also takes `~` at the start, or after the `=` of an option.
    pub fn expand_path(&mut self, text: &str) -> Result<String, String> {
        let option = text.find('=').filter(|_| text.starts_with('-'));
        let (option, path) = text.split_at(option.map_or(0, |end| end + 1));
        match path.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                self.expand(&format!("{option}${{HOME}}{rest}"))
            }
            _ => self.expand(text),
        }
    }

    /// Also takes `$NAME` as the last word. Elsewhere a bare `$` is more likely a part of a password.
    pub fn expand_setting(&mut self, text: &str) -> Result<String, String> {
        let is_usual = |name: &str| is_identifier(name) && name == name.to_uppercase();
        match text.rsplit_once('$') {
            Some((start, name)) if is_usual(name) && (start.is_empty() || start.ends_with(' ')) => {
                // If it is a password after all, the error must not quote it.
                let value = self
                    .value(name)?
                    .ok_or("a value of the form $NAME names a variable that is not set: set it")?;
                Ok(self.expand(start)? + value)
            }
            _ => self.expand_path(text),
        }
    }

    fn expand_within(&mut self, mut rest: &str, nesting: usize) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            let Some(end) = closing_brace(after) else {
                break;
            };
            expanded += before;
            expanded += &self.reference(&after[..end], nesting)?;
            rest = &after[end + 1..];
        }
        Ok(expanded + rest)
    }

    /// What stands between the braces. If that names no variable, it stays as it is.
    fn reference(&mut self, inside: &str, nesting: usize) -> Result<String, String> {
        let (name, default) = match inside.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inside, None),
        };
        let name = match name.trim() {
            "userHome" => "HOME",
            name => name.strip_prefix("env:").unwrap_or(name),
        };
        match (self.value(name)?, default) {
            (Some(""), Some(default)) | (None, Some(default)) => {
                let inner = nesting.checked_sub(1).ok_or("its defaults nest too deep")?;
                self.expand_within(default, inner)
            }
            (Some(value), _) => Ok(value.into()),
            (None, None) if is_identifier(name) => Err(format!(
                "the variable {name} is not set: set it, or give a default as in ${{{name}:-default}}"
            )),
            (None, None) if is_editors(name) => Err(format!(
                "${{{name}}} is an editor's variable, which has no value here: write ${{NAME}} for one of the \
                 environment"
            )),
            (None, None) => Ok(format!("${{{inside}}}")),
        }
    }

    fn value(&mut self, name: &str) -> Result<Option<&'a str>, String> {
        let Some(value) = self.variables.0.get(name) else {
            return Ok(None);
        };
        self.bytes += value.expose().len();
        if self.bytes > MAX_EXPANDED_BYTES {
            return Err("its variables stand for more than 2 MiB".into());
        }
        self.used.insert(name.into(), value.clone());
        Ok(Some(value.expose()))
    }
}

/// Where the reference ends whose `${` came just before `text`.
fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1;
    text.bytes().position(|byte| {
        open += i32::from(byte == b'{') - i32::from(byte == b'}');
        open == 0
    })
}

fn is_identifier(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.bytes().all(is_allowed)
}

fn is_editors(name: &str) -> bool {
    let kind = name.split_once(':').map(|(kind, _)| kind);
    matches!(
        kind,
        Some("input" | "config" | "command" | "file" | "workspaceFolder")
    )
}
