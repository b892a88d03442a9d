//! The files in which developer tools keep credentials.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::wildcard::{fold, matches};

/// A larger file is withheld unread.
pub const MAX_JUDGED_BYTES: u64 = 16 << 20;

/// Each pattern is the end of a path, or with a leading `/` all of it. Its last three bytes hold no `*`.
#[rustfmt::skip]
const SECRETS: &[&str] = &[
    // Environment files, logins and git
    "*.env", ".dev.vars", ".flaskenv", ".secrets", ".netrc", "_netrc", ".authinfo", ".git-credentials",
    "git/credentials", ".gitcookies",
    // SSH keys
    "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk", "*.ppk",
    // Code hosts
    ".config/gh/hosts.yml", ".config/hub", "glab-cli/config.yml",
    // Package registries of Python, Rust and Ruby
    ".pypirc", "pypoetry/auth.toml", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
    "gem/credentials", "config/master.key", "config/credentials/*.key",
    // Other package registries
    "/auth.json", ".composer/auth.json", "composer/auth.json", ".m2/settings.xml",
    ".m2/settings-security.xml", ".sbt/.credentials", ".ivy2/.credentials", ".lein/credentials.clj",
    "nuget.config", ".hex/hex.config", ".pub-cache/credentials.json", "pub-credentials.json",
    "pub-tokens.json", ".condarc", ".Renviron",
    // Containers
    ".docker/config.json", ".dockercfg", ".dockerconfigjson", "containers/auth.json", ".kube/config",
    ".kube/*.conf", ".kube/*.config", ".kube/*.yaml", ".kube/*.yml", "kubeconfig", "*.kubeconfig",
    "kubeconfig.yaml", "kubeconfig.yml", "helm/repositories.yaml", "helm/registry/config.json",
    // Infrastructure
    ".terraformrc", "terraform.rc", "credentials.tfrc.json", "*.tfstate", "*.tfstate.backup",
    ".vault-token", ".vault_pass", ".vault_pass.txt", ".vault-password", ".pulumi/credentials.json",
    "sops/age/keys.txt",
    // Clouds
    ".boto", ".s3cfg", ".passwd-s3fs", "rclone.conf", "gcloud/credentials.db", "gcloud/access_tokens.db",
    "legacy_credentials/*/adc.json", "application_default_credentials.json", "gha-creds-*.json",
    "credentials.json", "client_secret*.json", "service-account*.json", "service_account*.json",
    "serviceAccountKey.json", ".azure/accessTokens.json", ".azure/msal_token_cache.json",
    ".azure/service_principal_entries.json", ".oci/config", ".oci/*.pem", "doctl/config.yaml",
    ".fly/config.yml", ".wrangler/config/default.toml", ".netlify/config.json", "com.vercel.cli/auth.json",
    "configstore/firebase-tools.json", ".databrickscfg", ".sentryclirc",
    // Databases and servers
    ".pgpass", "pgpass.conf", ".pg_service.conf", ".my.cnf", ".mylogin.cnf", ".dbt/profiles.yml",
    ".htpasswd", ".streamlit/secrets.toml",
    // Models and agents
    "huggingface/token", "huggingface/stored_tokens", "kaggle.json", ".codex/auth.json",
    ".claude/.credentials.json", ".gemini/oauth_creds.json",
];

/// Files of one setting a line, which tools need and which may have a credential among them.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmrc", "bunfig.toml", ".bunfig.toml", "pip.conf", "pip.ini",
    "uv.toml", ".cargo/config", ".cargo/config.toml", ".bundle/config", ".gemrc", "gradle.properties",
    ".gitconfig", ".config/git/config", ".lfsconfig", ".hgrc", ".hg/hgrc", ".curlrc", ".wgetrc", "*.tfvars",
];

/// Whether any pattern ends in bytes of this hash. With this, nearly every open can skip the search.
static ENDINGS: [bool; 4096] = {
    let mut endings = [false; 4096];
    let mut at = 0;
    while at < SECRETS.len() + SETTINGS.len() {
        let pattern = match at.checked_sub(SECRETS.len()) {
            None => SECRETS[at],
            Some(at) => SETTINGS[at],
        };
        endings[hash_of_ending(pattern.as_bytes())] = true;
        at += 1;
    }
    endings
};

#[derive(Debug, Clone, Copy)]
pub struct Rule {
    pub pattern: &'static str,
    pub holds: Holds,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Secrets,
    Settings,
}

/// `path` is from the root.
pub(super) fn rule_for(path: &Path) -> Option<Rule> {
    if !could_end_in_credential(path) {
        return None;
    }
    let names = path.iter().filter(|name| *name != ".");
    let names: Vec<_> = names.map(|name| fold(name.as_bytes())).collect();
    let ends_the_path = |pattern: &str| {
        let mut names = names.iter().rev();
        pattern.rsplit('/').all(|step| match names.next() {
            Some(name) => matches(step.as_bytes(), name),
            None => step.is_empty(),
        })
    };
    let find = |patterns: &[&'static str], holds| {
        let pattern = patterns.iter().find(|pattern| ends_the_path(pattern))?;
        Some(Rule { pattern, holds })
    };
    find(SECRETS, Holds::Secrets).or_else(|| find(SETTINGS, Holds::Settings))
}

/// Whether any pattern has a folder called `name`.
#[cfg(feature = "process")]
pub(crate) fn names_a_folder(name: &std::ffi::OsStr) -> bool {
    let name = fold(name.as_bytes());
    let mut folders = SECRETS
        .iter()
        .chain(SETTINGS)
        .flat_map(|pattern| pattern.rsplit('/').skip(1));
    folders.any(|folder| folder != "*" && matches(folder.as_bytes(), &name))
}

/// A quick filter: `false` means that no pattern matches, and `true` that one may.
#[inline]
pub(super) fn could_end_in_credential(path: &Path) -> bool {
    match path.as_os_str().as_bytes() {
        [.., b'/' | b'.'] => true,
        bytes @ [.., a, b, c] => !(a | b | c).is_ascii() || ENDINGS[hash_of_ending(bytes)],
        _ => false,
    }
}

#[inline]
const fn hash_of_ending(text: &[u8]) -> usize {
    let [.., a, b, c] = *text else { return 0 };
    // The low five bits of a letter are the same in either case.
    ((a as usize & 31) * 961 + (b as usize & 31) * 31 + (c as usize & 31)) % 4096
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_is_found_in_any_case_and_at_any_depth() {
        for pattern in SECRETS.iter().chain(SETTINGS) {
            assert!(!pattern[pattern.len() - 3..].contains('*'), "{pattern}");
            let path = match pattern.strip_prefix('/') {
                Some(whole) => whole.to_owned(),
                None => format!("a/b/{}", pattern.replace('*', "x")),
            };
            for path in [path.to_uppercase(), path.replace('s', "\u{17F}"), path] {
                assert!(rule_for(path.as_ref()).is_some(), "{path}");
            }
        }
    }

    #[test]
    fn ordinary_files_match_none() {
        for path in [
            "env",
            "src/env.rs",
            "config",
            "app/config.json",
            "locales/auth.json",
            "id_rsa.pub",
            "cacert.pem",
        ] {
            assert!(rule_for(path.as_ref()).is_none(), "{path}");
        }
    }
}
