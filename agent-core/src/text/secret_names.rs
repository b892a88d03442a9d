//! The words by which a name says that it holds a secret.

/// These mean a secret wherever they stand in a name.
pub(crate) const SECRET_WORDS: [&str; 13] = [
    "accesskey",
    "apikey",
    "authorization",
    "authorisation",
    "bearer",
    "cookie",
    "credential",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "token",
];
/// These also begin ordinary words, as in `author` and `keyboard`.
pub(crate) const SECRET_ENDINGS: [&str; 4] = ["auth", "key", "sig", "signature"];
/// These count only as whole words.
const WHOLE_WORDS: [&str; 5] = ["jwt", "pass", "pat", "pw", "pwd"];

/// A name with one of these as its last word says something about a secret, as `TOKEN_URL` does.
const PUBLIC_ENDINGS: [&str; 20] = [
    "dir", "domain", "enabled", "endpoint", "env", "file", "header", "host", "id", "ids", "method",
    "mode", "name", "path", "provider", "scope", "type", "url", "user", "username",
];
/// Keys of these kinds identify and do not unlock.
const PUBLIC_KEYS: [&str; 6] = ["issue", "partition", "project", "sort", "space", "team"];

/// How likely it is that a variable, header or option holds a secret, judged by its name alone.
///
/// ```
/// use agent_core::text::Secrecy;
///
/// assert_eq!(Secrecy::of("PGPASSWORD"), Secrecy::Likely);
/// assert_eq!(Secrecy::of("X-Auth-User"), Secrecy::Possible);
/// assert_eq!(Secrecy::of("NODE_ENV"), Secrecy::Unlikely);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Secrecy {
    /// Nothing in the name suggests one.
    Unlikely,
    /// It contains a word such as `token` or `auth`, as `MAX_TOKENS` and `AUTH_MODE` do.
    Possible,
    /// It is the name of a secret, as `API_KEY` and `--token` are.
    Likely,
}

impl Secrecy {
    /// Judges `name`, in any case.
    pub fn of(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let words = name.split(|c: char| !c.is_ascii_alphabetic());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        if words.iter().any(|word| is_secret(word)) && !is_public(&words) {
            Self::Likely
        } else if signs().any(|sign| name.contains(sign)) {
            Self::Possible
        } else {
            Self::Unlikely
        }
    }
}

fn signs() -> impl Iterator<Item = &'static str> {
    SECRET_WORDS.into_iter().chain(SECRET_ENDINGS)
}

fn is_secret(word: &str) -> bool {
    // `MAX_TOKENS` is a count.
    let singular = word.strip_suffix('s').filter(|it| !it.ends_with("token"));
    WHOLE_WORDS.contains(&word) || signs().any(|sign| singular.unwrap_or(word).ends_with(sign))
}

fn is_public(words: &[&str]) -> bool {
    match words {
        [.., kind, "key" | "keys"] => PUBLIC_KEYS.contains(kind),
        [.., last] => PUBLIC_ENDINGS.contains(last),
        [] => false,
    }
}
