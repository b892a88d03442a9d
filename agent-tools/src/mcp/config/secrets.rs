//! Which of an entry's values are secrets.
//!
//! Too many is no safer than too few: a call that holds a registered secret is refused, so a path or a project's name
//! must not count as one.

use agent_core::text::Secrecy;

/// Guides have these as passwords and settings, and they occur in ordinary work.
const PLACEHOLDERS: [&str; 8] = [
    "changeme", "default", "disabled", "enabled", "example", "mongodb", "password", "postgres",
];
/// Of letters and digits in a row. A model's name has no such run.
const SHORTEST_RANDOM_RUN: usize = 16;

/// The secrets in a variable, header or option of this `name`, which may be empty.
pub(in crate::mcp) fn within<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let value = value.trim();
    let is_named = is_secrets_name(name);
    // A path under a secret's name says where the secret is. Base64 can start with `/` too, but has no `.`.
    if is_path(value) && (value.contains('.') || !is_named || name == "PWD") {
        return Vec::new();
    }
    if let Some((_, address)) = value.split_once("://").filter(|_| !value.contains(' ')) {
        return in_address(address);
    }
    if is_named {
        return vec![after_scheme(value).unwrap_or(value)];
    }
    if let Some(token) = after_scheme(value).filter(|token| !token.contains(' ')) {
        return vec![token];
    }
    let last_word = name.rsplit(['-', '_', '.']).next().unwrap_or_default();
    match last_word.to_lowercase().as_str() {
        "id" | "ids" => Vec::new(),
        _ => in_text(value),
    }
}

pub(in crate::mcp) fn is_secrets_name(name: &str) -> bool {
    Secrecy::of(name) == Secrecy::Likely
}

pub(in crate::mcp) fn is_placeholder(value: &str) -> bool {
    PLACEHOLDERS.iter().any(|it| it.eq_ignore_ascii_case(value))
}

/// The secrets in `--token VALUE`, `--token=VALUE`, `TOKEN=VALUE`, `Authorization: VALUE` and the like.
pub(super) fn in_arguments(arguments: &[String]) -> Vec<&str> {
    let mut secrets = in_words(arguments.iter().map(String::as_str));
    for pair in arguments
        .windows(2)
        .filter(|pair| is_script_option(&pair[0]))
    {
        let words = pair[1].split([' ', '\n', ';', '"', '\'']);
        secrets.extend(in_words(words.filter(|word| !word.is_empty())));
    }
    // A shell would put the secret in the place of `$TOKEN`.
    secrets.retain(|secret| !is_reference(secret));
    secrets
}

/// As in `sh -c` and `bash -lc`.
fn is_script_option(argument: &str) -> bool {
    matches!(argument, "-c" | "-lc" | "-ic")
}

fn is_reference(word: &str) -> bool {
    let is_name_part = |c: char| c.is_ascii_uppercase() || c == '_';
    word.strip_prefix('$')
        .is_some_and(|name| name.chars().all(is_name_part))
}

fn in_words<'a>(arguments: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut secrets = Vec::new();
    let mut option = "";
    for argument in arguments {
        let is_option = argument.starts_with('-');
        secrets.extend(match setting(argument) {
            Some((name, value)) => within(name, value),
            None if is_option => Vec::new(),
            None => within(option, argument),
        });
        let takes_next = is_option && !argument.contains('=') && !argument.starts_with("--no-");
        option = if takes_next { argument } else { "" };
    }
    secrets
}

/// `address` is a URL after its scheme.
fn in_address(address: &str) -> Vec<&str> {
    let (address, query) = address.split_once('?').unwrap_or((address, ""));
    let (login, place) = address.rsplit_once('@').unwrap_or(("", address));
    let path = place.split_once('/').map_or("", |(_, path)| path);
    let password = login.split_once(':').map(|(_, password)| password);
    let parameters = query.split('&').filter_map(|pair| pair.split_once('='));
    let is_plain = |(_, value): &(&str, &str)| !value.contains("://");
    let in_query = parameters
        .filter(is_plain)
        .flat_map(|it| within(it.0, it.1));
    let random = random_words(login).chain(random_words(path));
    password.into_iter().chain(random).chain(in_query).collect()
}

/// Such as a connection string, or headers as JSON.
fn in_text(text: &str) -> Vec<&str> {
    let is_secret = |(name, _): &(&str, &str)| is_secrets_name(name);
    let settings = text
        .split([';', ',', ' '])
        .filter_map(|it| it.split_once('='));
    let named = settings.filter(is_secret).map(|(_, value)| value);
    named.chain(random_words(text)).collect()
}

fn setting(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once(['=', ':'])?;
    let is_name = name.chars().all(is_word_part) && !value.starts_with("//");
    is_name.then_some((name, value))
}

fn random_words(text: &str) -> impl Iterator<Item = &str> {
    let is_random = |run: &str| {
        let digits = run.bytes().filter(u8::is_ascii_digit).count();
        run.len() >= SHORTEST_RANDOM_RUN && (2..run.len()).contains(&digits)
    };
    let is_uuid = |word: &str| word.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let words = text.split(|c| !is_word_part(c));
    words.filter(move |word| is_uuid(word) || word.split(['-', '_']).any(is_random))
}

/// The token of `Bearer TOKEN`.
fn after_scheme(value: &str) -> Option<&str> {
    let (scheme, token) = value.split_once(' ')?;
    let is_scheme = ["basic", "bearer", "token"].contains(&&*scheme.to_lowercase());
    is_scheme.then_some(token.trim())
}

fn is_path(value: &str) -> bool {
    ["/", "./", "../"]
        .iter()
        .any(|start| value.starts_with(start))
}

fn is_word_part(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_".contains(letter)
}
