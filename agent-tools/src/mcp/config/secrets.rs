//! Which of an entry's values are secrets.
//!
//! Too many is no safer than too few: a call that holds a registered secret is refused, so a path or a project's name
//! must not count as one.

/// A name with one of these as a word holds a secret.
const SECRET_WORDS: [&str; 7] = ["auth", "bearer", "jwt", "pass", "pat", "pw", "pwd"];
/// So does a name with a word that ends in one of these.
const SECRET_ENDINGS: [&str; 12] = [
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "key",
    "keys",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "signature",
    "token",
];
/// Unless its last word is one of these.
const PUBLIC_ENDINGS: [&str; 20] = [
    "dir", "domain", "enabled", "endpoint", "env", "file", "header", "host", "id", "ids", "method",
    "mode", "name", "path", "provider", "scope", "type", "url", "user", "username",
];
/// Or it is a key of one of these kinds.
const PUBLIC_KEYS: [&str; 6] = ["issue", "partition", "project", "sort", "space", "team"];
/// Guides have these as passwords and settings, and they occur in ordinary work.
const PLACEHOLDERS: [&str; 8] = [
    "changeme", "default", "disabled", "enabled", "example", "mongodb", "password", "postgres",
];
/// Of letters and digits in a row. A model's name has no such run.
const SHORTEST_RANDOM_RUN: usize = 16;

/// The secrets in a variable, header or option of this `name`, which may be empty.
pub(super) fn within<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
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
        return vec![without_scheme(value)];
    }
    match words(name).last().map(String::as_str) {
        Some("id" | "ids") => Vec::new(),
        _ => in_text(value),
    }
}

pub(super) fn is_secrets_name(name: &str) -> bool {
    let words = words(name);
    let has_ending = |word: &str| SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending));
    let is_secret = |word: &String| SECRET_WORDS.contains(&word.as_str()) || has_ending(word);
    match &words[..] {
        [.., last] if PUBLIC_ENDINGS.contains(&last.as_str()) => false,
        [.., kind, key] if key.starts_with("key") && PUBLIC_KEYS.contains(&kind.as_str()) => false,
        words => words.iter().any(is_secret),
    }
}

pub(super) fn is_placeholder(value: &str) -> bool {
    PLACEHOLDERS.iter().any(|it| it.eq_ignore_ascii_case(value))
}

/// The secrets in `--token VALUE`, `--token=VALUE`, `TOKEN=VALUE`, `Authorization: VALUE` and the like.
pub(super) fn in_arguments(arguments: &[String]) -> Vec<&str> {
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

fn without_scheme(value: &str) -> &str {
    let is_scheme = |word: &str| ["basic", "bearer", "token"].contains(&&*word.to_lowercase());
    match value.split_once(' ') {
        Some((scheme, token)) if is_scheme(scheme) => token.trim(),
        _ => value,
    }
}

fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_ascii_alphabetic());
    words
        .filter(|it| !it.is_empty())
        .map(str::to_lowercase)
        .collect()
}

fn is_path(value: &str) -> bool {
    ["/", "./", "../"]
        .iter()
        .any(|start| value.starts_with(start))
}

fn is_word_part(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_".contains(letter)
}
