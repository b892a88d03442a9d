//! The YAML between two `---` lines at the top of a skill.
//!
//! People write much that a YAML parser refuses, such as `description: Use when: …` or `argument-hint: [a] [b]`. So
//! only the keys that are asked for are read, and a value with no quotes is taken as it stands.

use saphyr_parser::{Event, Parser};

use crate::coding::line::one_line;

pub(super) struct FrontMatter<'a>(Vec<&'a str>);

impl<'a> FrontMatter<'a> {
    /// Parts `text` into its front matter and its body.
    pub fn split(text: &'a str) -> Result<(Self, &'a str), String> {
        let mut lines = text.split_inclusive('\n');
        let opening = lines.next().filter(|line| line.trim_end() == "---");
        let opening = opening.ok_or(
            "it has no front matter; begin it with a line of `---`, a name and a description",
        )?;
        let mut end = opening.len();
        let mut matter = Vec::new();
        for line in lines {
            end += line.len();
            if matches!(line.trim_end(), "---" | "...") {
                return Ok((Self(matter), text[end..].trim_start_matches('\n')));
            }
            matter.push(line.trim_end());
        }
        Err("its front matter never ends; close it with a line of `---`".into())
    }

    /// The text under a top-level `key`, as one line. `None` if it is missing or empty.
    pub fn text(&self, key: &str) -> Result<Option<String>, String> {
        let lines = self.lines_of(key);
        let text = match lines.first().and_then(|line| line.chars().next()) {
            None => return Ok(None),
            // Folded or literal, it becomes one line.
            Some('|' | '>') if is_block_header(lines[0]) => Ok(lines[1..].join(" ")),
            Some(quote @ ('"' | '\'')) => quoted(&lines, quote),
            Some(_) => plain(&lines),
        };
        let text = text
            .map_err(|cause| format!("its {key} {cause}; put all of it in one pair of quotes"))?;
        Ok(Some(one_line(&text)).filter(|text| !text.is_empty()))
    }

    /// The lines of a key's value without their indentation, from the first that says something.
    fn lines_of(&self, key: &str) -> Vec<&'a str> {
        let is_comment = |line: &str| line.trim_start().starts_with('#');
        let indent_of = |line: &str| line.len() - line.trim_start().len();
        let first = self
            .0
            .iter()
            .find(|line| !line.is_empty() && !is_comment(line));
        let margin = first.map_or(0, |line| indent_of(line));
        let top_level = |line: &'a str| entry(line).filter(|_| indent_of(line) <= margin);

        let mut lines = self.0.iter().copied();
        let value = lines
            .find_map(|line| top_level(line).filter(|(name, _)| name.eq_ignore_ascii_case(key)));
        let rest = lines
            .take_while(|line| top_level(line).is_none())
            .filter(|line| !is_comment(line) || indent_of(line) > margin);
        let lines = value.map(|(_, value)| value).into_iter().chain(rest);
        lines
            .map(str::trim)
            .skip_while(|line| line.is_empty() || is_comment(line))
            .collect()
    }
}

/// The key and the rest of a line such as `name: pdf`.
fn entry(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let key = key.trim().trim_matches(['"', '\'']);
    let is_name = key
        .chars()
        .all(|c| c.is_alphanumeric() || "-_./ ".contains(c));
    (is_name && !key.is_empty() && !value.starts_with("//")).then_some((key, value))
}

/// Whether `line` is `>`, `|-` or the like, perhaps with a comment.
fn is_block_header(line: &str) -> bool {
    let rest = line.trim_start_matches(|c: char| "|>+- ".contains(c) || c.is_ascii_digit());
    rest.is_empty() || rest.starts_with('#')
}

/// A value in quotes, with its escapes read. One that merely begins with a quotation is plain.
fn quoted(lines: &[&str], quote: char) -> Result<String, String> {
    let yaml = format!("key: {}\n", lines.join("\n  "));
    let mut last = String::new();
    for event in Parser::new_from_str(&yaml) {
        match event {
            Ok((Event::Scalar(text, ..), _)) => last = text.into_owned(),
            Ok(_) => {}
            Err(_) if yaml.matches(quote).count() > 1 => return plain(lines),
            Err(error) => return Err(format!("is not valid YAML ({})", error.info())),
        }
    }
    Ok(last)
}

/// A value with no quotes. `#` begins a comment only as a word of its own, so that `ticket #12` stays.
fn plain(lines: &[&str]) -> Result<String, String> {
    let words = lines
        .iter()
        .flat_map(|line| line.split_whitespace().take_while(|word| *word != "#"));
    let text = words.collect::<Vec<_>>().join(" ");
    // `[beta] Makes charts` is text.
    let is_collection =
        text.starts_with(['[', '{']) && !text.contains("] ") && !text.contains("} ");
    match text.as_str() {
        _ if is_collection => Err("is a list or a mapping, and not text".into()),
        "~" | "null" => Ok(String::new()),
        _ => Ok(text),
    }
}
