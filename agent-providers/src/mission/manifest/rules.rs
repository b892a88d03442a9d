//! What a manifest must satisfy beyond its shape.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use super::document::{Document, Executable, NetworkPolicy, Profile};

/// Variables that choose which code runs or where traffic goes. They belong to the sandbox.
const RESERVED: [&str; 7] = [
    "PATH",
    "HOME",
    "TMPDIR",
    "BASH_ENV",
    "ENV",
    "NODE_OPTIONS",
    "GCONV_PATH",
];

macro_rules! require {
    ($condition:expr, $($fault:tt)*) => {
        if !$condition {
            return Err(format!($($fault)*));
        }
    };
}

pub(super) fn check(document: &Document) -> Result<(), String> {
    let Document {
        id,
        display_name,
        adapter,
        capabilities,
        egress_allowlist,
        ..
    } = document;
    let is_id_byte = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    require!(
        (3..=40).contains(&id.len()) && id.bytes().all(is_id_byte) && !id.starts_with('-'),
        "the id {id:?} must be 3 to 40 lower-case letters, digits and hyphens, and not begin with a hyphen"
    );
    require!(
        !display_name.trim().is_empty()
            && display_name.chars().count() <= 60
            && !display_name.contains(char::is_control),
        "`display_name` must be one line of 1 to 60 characters"
    );
    require!(!adapter.is_empty(), "`adapter` must name an adapter");
    require!(
        !capabilities.is_empty(),
        "`capabilities` must name at least one"
    );
    match document.network_policy {
        NetworkPolicy::None => require!(
            egress_allowlist.is_empty(),
            "`network_policy` is `none`, but `egress_allowlist` names hosts; remove them or use `allowlist`"
        ),
        NetworkPolicy::Allowlist => require!(
            !egress_allowlist.is_empty(),
            "`network_policy` is `allowlist`, but `egress_allowlist` is empty; name a host or use `none`"
        ),
    }
    check_variables(document)?;
    check_profile(&document.sandbox_profile)?;
    document
        .executables
        .iter()
        .try_for_each(|(name, executable)| check_executable(name, executable))
}

fn check_variables(document: &Document) -> Result<(), String> {
    let Document {
        credential_ids,
        credential_aliases,
        settings,
        ..
    } = document;
    let fields = [
        ("credential_ids", Vec::from_iter(credential_ids)),
        ("credential_aliases", credential_aliases.keys().collect()),
        ("settings", settings.iter().collect()),
    ];
    let mut seen = BTreeSet::new();
    for (field, names) in fields {
        for name in names {
            // The entry is not quoted, in case it is a value.
            require!(
                is_variable(name),
                "an entry of `{field}` looks like a value; write a variable's name, such as EXAMPLE_API_KEY"
            );
            let is_reserved = RESERVED.contains(&name.as_str())
                || name.starts_with("LD_")
                || name.ends_with("_PROXY");
            require!(
                !is_reserved,
                "`{field}` names {name}, which only the sandbox may set"
            );
            require!(
                seen.insert(name),
                "`{field}` names {name}, which is already declared"
            );
        }
    }
    for (alias, id) in credential_aliases {
        require!(
            credential_ids.contains(id),
            "the alias {alias} must lead to one of `credential_ids`"
        );
    }
    Ok(())
}

/// Some keys are all capitals and digits too, but no name has so long a word.
fn is_variable(name: &str) -> bool {
    (2..=64).contains(&name.len())
        && name.starts_with(|first: char| first.is_ascii_uppercase())
        && name
            .bytes()
            .all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
        && name.split('_').all(|word| word.len() < 20)
}

fn check_profile(profile: &Profile) -> Result<(), String> {
    for (field, value, range) in [
        ("memory_mb", profile.memory_mb, 16..=1_048_576),
        ("cpu_seconds", profile.cpu_seconds, 1..=604_800),
        ("processes", profile.processes, 1..=65_536),
    ] {
        require!(
            range.contains(&value),
            "`{field}` is {value}, and must be from {} to {}",
            range.start(),
            range.end()
        );
    }
    for path in &profile.read_grants {
        require!(
            is_anchored(path),
            "the read grant {path:?} must begin with `/` or `~/`, name something and have no `..`"
        );
    }
    for path in &profile.masked_paths {
        require!(
            is_plain(path) && !path.contains('*'),
            "the mask {path:?} must name one path, with no `*` or `..`"
        );
    }
    Ok(())
}

fn check_executable(name: &str, executable: &Executable) -> Result<(), String> {
    require!(
        !executable.candidates.is_empty(),
        "the executable {name:?} needs at least one candidate"
    );
    for path in &executable.candidates {
        require!(
            is_anchored(path),
            "the candidate {path:?} must begin with `/` or `~/` and have no `..`; PATH is never searched"
        );
        require!(
            !path.contains("**") && glob::Pattern::new(path).is_ok(),
            "the candidate {path:?} is no valid pattern; `*` matches within one name"
        );
    }
    for root in &executable.runtime_roots {
        require!(
            is_plain(root) && !root.contains('/'),
            "the runtime root {root:?} must be the name of one folder"
        );
    }
    Ok(())
}

fn is_anchored(path: &str) -> bool {
    (path.starts_with('/') || path.starts_with("~/")) && is_plain(path)
}

fn is_plain(path: &str) -> bool {
    let rest = Path::new(path.strip_prefix('~').unwrap_or(path));
    rest.file_name().is_some()
        && !path.contains('\0')
        && rest.components().all(|part| part != Component::ParentDir)
}
