//! The syntax of git's configuration files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// One `name = value`, with the section that it stands in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setting {
    /// In lower case, as `name` is.
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    pub name: String,
    pub value: Vec<u8>,
}

impl Setting {
    /// Whether this has the key `section.name` or, in any subsection, `section.*.name`. A name of `*` is any.
    pub fn is(&self, key: &str) -> bool {
        let (section, rest) = key.split_once('.').unwrap_or((key, ""));
        let name = match self.subsection {
            Some(_) => rest.strip_prefix("*."),
            None => Some(rest),
        };
        section == self.section && name.is_some_and(|name| name == "*" || name == self.name)
    }

    /// Whether this has one of `keys`, which blanks separate.
    pub fn is_among(&self, keys: &str) -> bool {
        keys.split_ascii_whitespace().any(|key| self.is(key))
    }

    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.value))
    }
}

/// The settings of one file, or `None` if git would not read it to its end.
pub fn parse(text: &[u8]) -> Option<Vec<Setting>> {
    // Git would cut a key short at a NUL, and so read another key than the one written.
    if text.contains(&0) {
        return None;
    }
    let mut input = Input(text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text));
    let mut header = (String::new(), None);
    let mut settings = Vec::new();
    while let Some(&next) = input.0.first() {
        if next.is_ascii_alphabetic() {
            settings.push(Setting {
                section: header.0.clone(),
                subsection: header.1.clone(),
                name: input.word(b"-"),
                value: input.value()?,
            });
            continue;
        }
        match input.next() {
            b'\n' | b' ' | b'\t' | b'\r' => {}
            b'#' | b';' => input.skip_line(),
            b'[' => header = input.header()?,
            _ => return None,
        }
    }
    Some(settings)
}

/// A file that holds exactly `settings`.
#[cfg(any(feature = "process", test))]
pub fn print<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Vec<u8> {
    let mut text = Vec::new();
    let mut current = None;
    for setting in settings {
        let header = Some((&setting.section, &setting.subsection));
        if header != current {
            current = header;
            text.extend(format!("[{}", setting.section).bytes());
            if let Some(subsection) = &setting.subsection {
                text.push(b' ');
                text.extend(quoted(subsection));
            }
            text.extend(b"]\n");
        }
        text.extend(format!("\t{} = ", setting.name).bytes());
        text.extend(quoted(&setting.value));
        text.push(b'\n');
    }
    text
}

#[cfg(any(feature = "process", test))]
fn quoted(text: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in text {
        match byte {
            b'"' | b'\\' => quoted.extend([b'\\', byte]),
            b'\n' => quoted.extend(b"\\n"),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'"');
    quoted
}

/// What is left to parse.
struct Input<'a>(&'a [u8]);

impl Input<'_> {
    /// CRLF and the end of the file both read as a line feed.
    fn next(&mut self) -> u8 {
        let (byte, rest) = match self.0 {
            [b'\r', b'\n', rest @ ..] => (b'\n', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => (b'\n', self.0),
        };
        self.0 = rest;
        byte
    }

    fn next_after(&mut self, blanks: &[u8]) -> u8 {
        loop {
            let byte = self.next();
            if !blanks.contains(&byte) {
                return byte;
            }
        }
    }

    fn skip_line(&mut self) {
        while self.next() != b'\n' {}
    }

    fn word(&mut self, punctuation: &[u8]) -> String {
        let belongs = |byte: &&u8| byte.is_ascii_alphanumeric() || punctuation.contains(byte);
        let (word, rest) = self.0.split_at(self.0.iter().take_while(belongs).count());
        self.0 = rest;
        String::from_utf8_lossy(word).to_ascii_lowercase()
    }

    /// `[a.b]` is an old spelling of `[a "b"]`, and the two can be mixed.
    fn header(&mut self) -> Option<(String, Option<Vec<u8>>)> {
        let word = self.word(b"-.");
        let (section, mut subsection) = match word.split_once('.') {
            Some((section, rest)) => (section, Some(rest.as_bytes().to_vec())),
            None => (word.as_str(), None),
        };
        match self.next() {
            b']' if !word.is_empty() => {}
            b' ' | b'\t' | b'\r' if self.next_after(b" \t\r") == b'"' => {
                subsection.iter_mut().for_each(|start| start.push(b'.'));
                subsection
                    .get_or_insert_default()
                    .extend(self.subsection()?);
            }
            _ => return None,
        }
        Some((section.to_owned(), subsection))
    }

    fn subsection(&mut self) -> Option<Vec<u8>> {
        let mut name = Vec::new();
        loop {
            let byte = match self.next() {
                b'"' => return (self.next() == b']').then_some(name),
                b'\\' => self.next(),
                byte => byte,
            };
            if byte == b'\n' {
                return None;
            }
            name.push(byte);
        }
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        match self.next_after(b" \t") {
            b'\n' => return Some(b"true".to_vec()),
            b'=' => {}
            _ => return None,
        }
        let mut value = Vec::new();
        let mut length_without_blanks = 0;
        let mut in_quotes = false;
        loop {
            match self.next() {
                b'\n' if in_quotes => return None,
                b'\n' => break,
                b'#' | b';' if !in_quotes => {
                    self.skip_line();
                    break;
                }
                blank @ (b' ' | b'\t' | b'\r') if !in_quotes => {
                    if !value.is_empty() {
                        value.push(blank);
                    }
                    continue;
                }
                b'"' => in_quotes = !in_quotes,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b'n' => value.push(b'\n'),
                    b't' => value.push(b'\t'),
                    b'b' => value.push(8),
                    literal @ (b'"' | b'\\') => value.push(literal),
                    _ => return None,
                },
                byte => value.push(byte),
            }
            length_without_blanks = value.len();
        }
        value.truncate(length_without_blanks);
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const PIECES: [&str; 24] = [
        "[core]",
        "[a.B]",
        "[r \"o\\\"x\"]",
        "[a.b \"c\"]",
        "[",
        "]",
        "\n",
        "\n",
        "\nname",
        "\nk = ",
        "\nK=v",
        "\r\n",
        "\r",
        " ",
        "\t",
        "=",
        "\"",
        "\\\n",
        "\\",
        "#",
        ";",
        "n",
        "x y",
        "é",
    ];

    fn files(count: usize) -> impl Iterator<Item = String> {
        let mut random = fastrand::Rng::with_seed(7);
        (0..count).map(move |_| {
            let pieces = (0..random.usize(..10)).map(|_| PIECES[random.usize(..PIECES.len())]);
            ["[s]"].into_iter().chain(pieces).collect()
        })
    }

    #[test]
    fn what_is_printed_parses_to_the_same() {
        let parsed: Vec<_> = files(5000).filter_map(|it| parse(it.as_bytes())).collect();
        assert!(parsed.iter().filter(|it| !it.is_empty()).count() > 500);
        for settings in parsed {
            assert_eq!(parse(&print(&settings)), Some(settings));
        }
    }

    #[test]
    fn a_key_cannot_hide_behind_a_nul() {
        assert_eq!(parse(b"[core \"fsmonitor\0\"]\nx = run"), None);
    }

    #[test]
    #[ignore = "needs git"]
    fn git_reads_the_same_keys() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config");
        for text in files(600) {
            std::fs::write(&path, &text).unwrap();
            let list = ["config", "--list", "--name-only", "--null", "--file"];
            let git = Command::new("git").args(list).arg(&path).output().unwrap();
            let key = |it: &Setting| {
                let mut parts = vec![it.section.as_bytes()];
                parts.extend(it.subsection.as_deref());
                parts.push(it.name.as_bytes());
                [parts.join(&b'.'), vec![0]].concat()
            };
            let ours = parse(text.as_bytes()).map(|all| all.iter().flat_map(key).collect());
            assert_eq!(ours, git.status.success().then_some(git.stdout), "{text:?}");
        }
    }
}
