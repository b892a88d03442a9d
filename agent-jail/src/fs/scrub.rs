//! Takes the credentials out of a file of settings, be it INI, TOML, YAML or git's.
//!
//! Whole lines go, so what is left still parses.

/// How the name of a secret setting ends. Settings have words of their own, such as git's `helper`.
const SECRET_NAMES: &str = "auth authident authorisation authorization bearer cookie credential credentials \
    header helper jwt key login pass passphrase passwd password pat pw pwd secret token";
/// Names that only end like those.
const PLAIN_NAMES: &str = "signingkey askpass bypass compat";
/// Bundler names a login after its host, as in `BUNDLE_GEMS__EXAMPLE__ORG`. These are its other groups.
const BUNDLER_GROUPS: [&str; 4] = ["build__", "gem__", "local__", "mirror__"];

/// A line with more `=` and `:` is dropped unjudged.
const MAX_SEPARATORS: usize = 200;

/// `None` if there is no credential in `text`.
pub fn without_credentials(text: &[u8]) -> Option<Vec<u8>> {
    // The lines of UTF-16 cannot be judged, so none is kept.
    if text.contains(&0) {
        return Some(Vec::new());
    }
    let mut kept = Vec::with_capacity(text.len());
    let mut lines = text.split_inclusive(|byte| *byte == b'\n').peekable();
    while let Some(line) = lines.next() {
        let rest = without_logins(line);
        if !is_secret(&String::from_utf8_lossy(&rest).to_ascii_lowercase()) {
            kept.extend(rest);
            continue;
        }
        let mut value = Value::starting(line);
        while lines.next_if(|next| value.takes(next)).is_some() {}
    }
    (kept != text).then_some(kept)
}

fn is_secret(line: &str) -> bool {
    let line = line
        .trim_start_matches(['\u{FEFF}', '#', ';', ' ', '\t'])
        .trim_end();
    // Git allows a setting to follow its section's header.
    let line = line.strip_prefix('[').map_or(line, |rest| {
        rest.split_once(']').map_or(rest, |it| it.1.trim_start())
    });
    // `.yarnrc` and `.curlrc` put only a blank between a name and its value.
    let first_word = line.split_once([' ', '\t']);
    let first_word = first_word.filter(|(_, rest)| !rest.trim_start().starts_with(['=', ':']));
    let separators = line.match_indices(['=', ':']);
    if separators.clone().count() > MAX_SEPARATORS {
        return true;
    }
    let pairs = separators.map(|(at, _)| (&line[..at], &line[at + 1..]));
    let mut pairs = pairs.chain(first_word.filter(|(name, _)| !name.ends_with([':', '='])));
    pairs.any(|(name, value)| is_secret_setting(unquoted(name), unquoted(value)))
}

fn is_secret_setting(name: &str, value: &str) -> bool {
    let ends_in = |names: &str| names.split_whitespace().any(|end| name.ends_with(end));
    let is_bundlers = name.strip_prefix("bundle_").is_some_and(|rest| {
        rest.contains("__") && !BUNDLER_GROUPS.iter().any(|group| rest.starts_with(group))
    });
    let option = name.trim_start_matches('-');
    let is_curls = matches!(option, "user" | "proxy-user" | "u") && value.contains(':');
    // The address of a proxy needs no scheme, so its login is not that of a URL.
    let is_proxy_login = name.ends_with("proxy") && value.contains('@') && !value.contains("://");
    let is_secret_name = ends_in(SECRET_NAMES) && !ends_in(PLAIN_NAMES);
    let is_plain_value = matches!(value, "true" | "false") || is_variable(value);
    (is_secret_name || is_bundlers || is_curls || is_proxy_login) && !is_plain_value
}

fn unquoted(text: &str) -> &str {
    text.trim_matches([' ', '\t', '"', '\''])
}

/// Whether the tool takes the whole value from its environment, as with `${NPM_TOKEN}`.
fn is_variable(value: &str) -> bool {
    let is_name = |name: &str| {
        name.bytes()
            .all(|it| it.is_ascii_alphanumeric() || it == b'_')
    };
    let name = value
        .strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(is_name)
}

/// Drops the `user:password@` of each URL. A user alone stays in `ssh://`, where it is never a token.
fn without_logins(line: &[u8]) -> Vec<u8> {
    let mut kept = Vec::with_capacity(line.len());
    let mut rest = line;
    while let Some(at) = rest.windows(3).position(|it| it == b"://") {
        let (before, after) = rest.split_at(at + 3);
        kept.extend(before);
        let authority = after
            .split(|byte| b"/ \t\"".contains(byte))
            .next()
            .unwrap_or_default();
        let login = authority
            .iter()
            .rposition(|byte| *byte == b'@')
            .map_or(&[][..], |at| &authority[..=at]);
        let is_plain = before.ends_with(b"ssh://") && !login.contains(&b':');
        rest = if is_plain {
            after
        } else {
            &after[login.len()..]
        };
    }
    kept.extend(rest);
    kept
}

/// A value that may go on over further lines.
struct Value {
    indent: usize,
    /// The last line ended in a backslash.
    is_continued: bool,
    /// What closes a TOML string or a here-document that is open.
    closer: Option<Vec<u8>>,
}

impl Value {
    fn starting(line: &[u8]) -> Self {
        let count = |quotes: &[u8]| line.windows(3).filter(|it| *it == quotes).count();
        let quotes = [b"\"\"\"", b"'''"].into_iter().find(|it| count(*it) == 1);
        let label = line
            .windows(3)
            .position(|it| it == b" <<")
            .map(|at| &line[at + 3..]);
        let label = label.map(|label| label.strip_prefix(b"-").unwrap_or(label).trim_ascii());
        Self {
            indent: indent(line),
            is_continued: line.trim_ascii_end().ends_with(b"\\"),
            closer: quotes
                .map(|it| it.to_vec())
                .or(label.map(<[u8]>::to_vec))
                .filter(|it| !it.is_empty()),
        }
    }

    fn takes(&mut self, line: &[u8]) -> bool {
        let is_taken = self.closer.is_some() || self.is_continued || indent(line) > self.indent;
        self.closer
            .take_if(|closer| line.trim_ascii_end().ends_with(closer));
        self.is_continued = line.trim_ascii_end().ends_with(b"\\");
        is_taken
    }
}

fn indent(line: &[u8]) -> usize {
    line.iter().take_while(|byte| b" \t".contains(byte)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: [&str; 19] = [
        "jwt = CANARY",
        "db_pw = CANARY",
        "//registry.example/:_authToken=CANARY",
        "_auth = \"CANARY==\"",
        "; _password=CANARY",
        "\"//registry.example/:_authToken\" \"CANARY\"",
        "npmAuthToken: >\n  CANARY",
        "npmAuthToken:\n  CANARY",
        "extraheader = AUTHORIZATION: basic CANARY",
        "helper = \"!f() { echo \\\nCANARY; }; f\"",
        "scope = { token = \"CANARY\", url = \"https://example.org\" }",
        "token = \"\"\"\nCANARY\n\"\"\"",
        "private_key = <<-EOT\nCANARY\nEOT",
        "BUNDLE_GEMS__EXAMPLE__ORG: \"me:CANARY\"",
        "user = \"me:CANARY\"",
        "_authToken=${TOKEN:-CANARY}",
        "proxy = me:CANARY@proxy.example:8080",
        "proxy-user = me:CANARY",
        "--oauth2-bearer CANARY",
    ];
    const PLAIN: [&str; 10] = [
        "save-exact=true",
        "proxy = proxy.example:8080",
        "always-auth = true",
        "//registry.example/:_authToken=${NPM_TOKEN}",
        "npmAuthToken: \"${NPM_TOKEN}\"",
        "init-author-name=Ann",
        "[branch \"fix-token\"]",
        "merge = refs/heads/fix-token",
        "url = ssh://git@example.org/app",
        "BUNDLE_BUILD__PG: --with-pg",
    ];

    #[test]
    fn any_mix_of_lines_loses_its_secrets_and_nothing_else() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let end = ["\n", "\r\n", "\n\n"][random.usize(..3)];
            let mut text = String::new();
            let mut plain = Vec::new();
            for _ in 0..random.usize(1..6) {
                let line = match random.bool() {
                    true => SECRET[random.usize(..SECRET.len())],
                    false => PLAIN[random.usize(..PLAIN.len())],
                };
                plain.extend(PLAIN.contains(&line).then_some(line));
                text += &(line.replace('\n', if end == "\r\n" { end } else { "\n" }) + end);
            }
            let kept =
                without_credentials(text.as_bytes()).map(|it| String::from_utf8(it).unwrap());
            assert_eq!(kept.is_some(), text.contains("CANARY"), "{text}");
            let kept = kept.unwrap_or(text);
            assert_eq!(
                Vec::from_iter(kept.lines().filter(|it| !it.is_empty())),
                plain
            );
        }
    }

    #[test]
    fn a_url_loses_only_its_login() {
        for (text, kept) in [
            (
                "url = https://me:CAN@RY@example.org/a@b",
                "url = https://example.org/a@b",
            ),
            (
                "url = https://x-access-token:CANARY@example.org/a",
                "url = https://example.org/a",
            ),
            (
                "[url \"https://x-access-token:CANARY@example.org/\"]",
                "[url \"https://example.org/\"]",
            ),
            (
                "index = http://CANARY@a.org ssh://me:CANARY@b.org",
                "index = http://a.org ssh://b.org",
            ),
        ] {
            assert_eq!(without_credentials(text.as_bytes()), Some(kept.into()));
        }
    }

    #[test]
    fn no_encoding_or_line_ending_hides_a_credential() {
        let utf_16 = "_auth=x"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let one_line = "a=b\r".repeat(500) + "_auth=x";
        for text in [
            "\u{FEFF}BUNDLE_A__ORG: x".into(),
            utf_16,
            one_line.into_bytes(),
        ] {
            assert_eq!(without_credentials(&text), Some(Vec::new()));
        }
    }
}
