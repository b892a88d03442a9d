//! Which of git's settings can run nothing, and the ones that commands start with.

use std::path::Path;
use std::{env, fs, io};

use crate::disk;
use crate::git::config::{Config, MAX_CONFIG_BYTES, user_folder_from_env};
use crate::git::repository::Repository;
use crate::git::{Setting, parse, print};
use crate::process::plan::Layout;
use crate::wildcard::matches;

/// The settings that keep what is hidden from git. It exists only if something is.
pub(super) const HIDING_CONFIG: &str = "/.sandbox/git/config";

const IDENTITY: &str =
    "user.name user.email author.name author.email committer.name committer.email";
/// These mean the same on any machine, so commands get the user's.
const PREFERENCES: &str = "advice.* core.abbrev core.autocrlf core.eol core.quotepath core.safecrlf \
    core.whitespace diff.algorithm diff.renames fetch.prune init.defaultbranch merge.conflictstyle merge.ff \
    pull.ff pull.rebase push.autosetupremote push.default rebase.autosquash rebase.autostash rerere.enabled";
/// What git itself writes to a repository, and what scripts commonly add.
const STRUCTURE: &str = "core.bare core.filemode core.ignorecase core.logallrefupdates core.precomposeunicode \
    core.repositoryformatversion core.sparsecheckout core.sparsecheckoutcone core.symlinks extensions.* \
    branch.*.description branch.*.merge branch.*.rebase branch.*.vscode-merge-base remote.*.fetch \
    remote.*.mirror remote.*.partialclonefilter remote.*.promisor remote.*.push remote.*.tagopt \
    submodule.active submodule.*.active submodule.*.branch color.* commit.gpgsign gc.auto index.sparse \
    lfs.repositoryformatversion maintenance.auto receive.denynonfastforwards tag.gpgsign \
    core.longpaths core.untrackedcache log.date receive.denycurrentbranch status.showuntrackedfiles";
const ADDRESSES: &str =
    "remote.*.url remote.*.pushurl submodule.*.url branch.*.remote branch.*.pushremote";

/// Whether git runs no program for a setting in the configuration of `folder`. An unknown one might.
pub(super) fn is_harmless(setting: &Setting, folder: &Path) -> io::Result<bool> {
    if setting.is("core.worktree") {
        // Anywhere else, a checkout would overwrite what commands cannot.
        let worktree = disk::destination(&folder.join(setting.path()));
        return Ok(Repository::at(&worktree)?.is_some_and(|it| it.folder == folder));
    }
    if setting.is_among(ADDRESSES) {
        // `helper::address` names a program.
        let scheme = setting
            .value
            .split(|byte| *byte == b'/')
            .next()
            .unwrap_or_default();
        return Ok(!scheme.starts_with(b"-") && !scheme.windows(2).any(|it| it == b"::"));
    }
    Ok([IDENTITY, PREFERENCES, STRUCTURE]
        .iter()
        .any(|keys| setting.is_among(keys)))
}

/// The user's global files of patterns.
pub(super) struct UserRules {
    pub ignore: Vec<u8>,
    pub attributes: Vec<u8>,
}

/// Gives the private home the user's preferences and patterns, and with `commits` their name and email.
pub(super) fn install_from_env(
    layout: &Layout,
    commits: bool,
    relaxed: bool,
) -> io::Result<UserRules> {
    let user = user_config_from_env(&layout.workspace)?;
    // Git refuses to commit without an identity.
    let mut text = b"[user]\nname = Agent\nemail = agent@localhost\n".to_vec();
    text.extend(print(
        user.settings.iter().filter(|it| it.is_among(PREFERENCES)),
    ));
    // It would outlive the command that started it.
    text.extend(b"[maintenance]\nauto = false\n");
    if commits {
        text.extend(print(
            user.settings.iter().filter(|it| it.is_among(IDENTITY)),
        ));
        text.extend(print(&identity_from_env()));
    }
    if commits && !relaxed {
        // Recording a new branch's upstream would fail on the read-only configuration.
        text.extend(b"[branch]\nautoSetupMerge = false\n");
    }
    text.extend(format!("[include]\npath = {HIDING_CONFIG}\n").bytes());
    fs::write(layout.home.join(".gitconfig"), text)?;

    let install = |key, name| {
        let named = user
            .get(key)
            .map(|it| user.locate(it.path(), &layout.workspace));
        let Some(file) = named.or_else(|| Some(user_folder_from_env()?.join(name))) else {
            return Ok(Vec::new());
        };
        // Where the agent can write, it could have put a link to any file.
        let content = match layout
            .agents_folders()
            .any(|folder| file.starts_with(folder))
        {
            true => disk::read_exact(&file, MAX_CONFIG_BYTES)?,
            false => disk::read(&file, MAX_CONFIG_BYTES)?,
        };
        if let Some(content) = &content {
            let folder = layout.home.join(".config/git");
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(name), content)?;
        }
        io::Result::Ok(content.unwrap_or_default())
    };
    Ok(UserRules {
        ignore: install("core.excludesfile", "ignore")?,
        attributes: install("core.attributesfile", "attributes")?,
    })
}

/// Follows `includeIf "gitdir:…"`, which is how people keep a second identity for work.
fn user_config_from_env(workspace: &Path) -> io::Result<Config> {
    let around = Repository::around(&workspace.join(".git"))?;
    let folder = around
        .into_iter()
        .next()
        .map_or(workspace.join(".git"), |it| it.folder);
    let home = env::var("HOME").unwrap_or_default();
    Config::from_env(&|condition, file| {
        let condition = String::from_utf8_lossy(condition);
        let Some(("gitdir" | "gitdir/i", pattern)) = condition.split_once(':') else {
            return false;
        };
        let mut pattern = match pattern.split_once('/') {
            Some(("~", rest)) => format!("{}/{rest}", home.trim_end_matches('/')),
            Some((".", rest)) => file.with_file_name(rest).to_string_lossy().into(),
            Some(("", _)) => pattern.to_owned(),
            _ => format!("*/{pattern}"),
        };
        if pattern.ends_with('/') {
            pattern.push('*');
        }
        matches(
            pattern.replace("**/", "*").as_bytes(),
            folder.as_os_str().as_encoded_bytes(),
        )
    })
}

fn identity_from_env() -> Vec<Setting> {
    let mut settings =
        parse(b"[author]\nname\nemail\n[committer]\nname\nemail").unwrap_or_default();
    settings.retain_mut(|setting| {
        let variable = format!("GIT_{}_{}", setting.section, setting.name).to_uppercase();
        setting.value = env::var_os(variable)
            .unwrap_or_default()
            .into_encoded_bytes();
        !setting.value.is_empty()
    });
    settings
}
