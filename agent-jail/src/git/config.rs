//! Git's settings, gathered from files that include one another.

use std::path::{Path, PathBuf};
use std::{env, io};

use super::syntax::{Setting, parse};
use crate::disk;

pub const MAX_CONFIG_BYTES: u64 = 8 << 20;
/// Stops a file that includes itself from being read for ever.
const MAX_FILES: usize = 100;

/// Whether an `includeIf` applies, given its condition and the file that it stands in.
pub type Condition<'a> = &'a dyn Fn(&[u8], &Path) -> bool;

/// Follows every include, to learn all that git might obey.
pub const ALWAYS: Condition<'static> = &|_, _| true;

#[derive(Debug, Clone, Default)]
pub struct Config {
    /// What `~` stands for.
    pub home: Option<PathBuf>,
    /// In the order that git reads them, so the last one counts.
    pub settings: Vec<Setting>,
    /// Every file that was looked for, found or not.
    pub files: Vec<PathBuf>,
}

impl Config {
    /// The system's and the user's settings, wherever the environment says that they are.
    pub fn from_env(applies: Condition<'_>) -> io::Result<Self> {
        let mut config = Self {
            home: path_from_env("HOME"),
            ..Self::default()
        };
        let system = path_from_env("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into());
        let global = match path_from_env("GIT_CONFIG_GLOBAL") {
            Some(file) => [Some(file), None],
            None => [
                user_folder_from_env().map(|folder| folder.join("config")),
                config.home.as_ref().map(|home| home.join(".gitconfig")),
            ],
        };
        for file in [system].into_iter().chain(global.into_iter().flatten()) {
            config.load(&file, applies)?;
        }
        Ok(config)
    }

    /// Adds the settings of `file` and of those that it includes. One that git could not read adds none.
    pub fn load(&mut self, file: &Path, applies: Condition<'_>) -> io::Result<()> {
        self.files.push(file.to_owned());
        let text = disk::read(file, MAX_CONFIG_BYTES)?.unwrap_or_default();
        for setting in parse(&text).unwrap_or_default() {
            let includes = match &setting.subsection {
                None => setting.is("include.path"),
                Some(condition) => setting.is("includeif.*.path") && applies(condition, file),
            };
            if !includes {
                self.settings.push(setting);
            } else if self.files.len() < MAX_FILES {
                let included = self.locate(setting.path(), file.parent().unwrap_or(file));
                self.load(&included, applies)?;
            }
        }
        Ok(())
    }

    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|setting| setting.is(key))
    }

    /// The file that a setting means by `path`, if relative paths start at `base`.
    pub fn locate(&self, path: &Path, base: &Path) -> PathBuf {
        match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => base.join(path),
        }
    }
}

/// Where git looks for the user's `config`, `ignore` and `attributes`.
pub fn user_folder_from_env() -> Option<PathBuf> {
    let usual = || Some(path_from_env("HOME")?.join(".config"));
    Some(path_from_env("XDG_CONFIG_HOME").or_else(usual)?.join("git"))
}

fn path_from_env(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).map(PathBuf::from);
    value.filter(|path| path.is_absolute())
}
