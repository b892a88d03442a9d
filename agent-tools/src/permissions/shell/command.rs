//! Reads a simple command: its assignments, words and redirections.

use std::mem;

use super::analysis::Step;
use super::builtins::DECLARATIONS;
use super::expansion::Context;
use super::reader::{HereDocument, Reader, continues_chain};
use super::unclear::{ARITHMETIC, SYNTAX, Unclear};
use super::variables::{is_name, is_number, split_name};
use super::word::Word;

/// Each operator comes before any shorter one that it starts with.
const REDIRECTIONS: [&str; 12] = [
    "<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">>", ">&", ">|", ">",
];
const COMPARISONS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];
const DESCRIPTOR: Unclear = "it redirects a descriptor that may stand for any file";

enum Value {
    Text(Word),
    Number,
}

impl<'a> Reader<'a> {
    pub fn simple_command(&mut self) -> Result<(), Unclear> {
        let follows = self.begin_command();
        let mut assignments = Vec::new();
        let mut words = Vec::new();
        let outcome = self.items(&mut assignments, &mut words);
        for (name, value) in assignments {
            match value {
                Value::Text(text) => self.analysis.assign(name, &text, !words.is_empty()),
                Value::Number => self.analysis.set(name, None, !words.is_empty()),
            }
        }
        let is_plain_cd = words.first().and_then(Word::known) == Some("cd");
        let folder = self.analysis.folders.current.clone();
        self.analysis.command(words);
        // What follows `cd x &&` runs only in x, unless that `cd` can be passed over or is part of a pipeline.
        let is_sure = is_plain_cd
            && !matches!(follows, "|" | "|&" | "||" | "!")
            && self.rest().starts_with("&&");
        if !is_sure && self.analysis.folders.current != folder {
            self.analysis.folders.widen();
        }
        outcome
    }

    /// Returns the token that the command follows.
    fn begin_command(&mut self) -> &'a str {
        let follows = mem::take(&mut self.last_token);
        if !continues_chain(follows) {
            self.analysis.folders.widen();
        }
        follows
    }

    fn items(
        &mut self,
        assignments: &mut Vec<(&'a str, Value)>,
        words: &mut Vec<Word>,
    ) -> Result<(), Unclear> {
        let mut is_declaration = false;
        while let Some(next) = self.skip_blanks() {
            if self.redirection()? {
                continue;
            }
            if "\n;&|)#".contains(next) {
                break;
            }
            let start = self.at;
            let (name, after) = split_name(self.rest());
            let is_assignment =
                is_name(name) && (after.starts_with('=') || after.starts_with("+="));
            if is_assignment && words.is_empty() {
                self.at += name.len();
                assignments.push((name, self.value(name)?));
                continue;
            }
            let word = match is_assignment && is_declaration {
                true => self.word_in(Context::Assignment)?,
                false => self.word()?,
            };
            let source = &self.text[start..self.at];
            // `{name}>file` sets a variable.
            if source.starts_with('{') && self.rest().starts_with(['<', '>']) {
                return Err(DESCRIPTOR);
            }
            is_declaration |= words.is_empty() && DECLARATIONS.contains(&source);
            words.push(word);
        }
        Ok(())
    }

    /// Reads an assignment from its `=` or `+=` on.
    fn value(&mut self, name: &str) -> Result<Value, Unclear> {
        let is_appended = self.eat("+");
        self.eat("=");
        if self.eat("(") {
            self.analysis.variables.arrays.insert(name.into());
            return self.array().map(|()| Value::Text(Word::ANY));
        }
        if self.eat("$((") {
            self.arithmetic()?;
            return match self.is_at_word_end() {
                true => Ok(Value::Number),
                false => self.word().map(|_| Value::Text(Word::ANY)),
            };
        }
        let value = match self.is_at_word_end() {
            true => Word::Known(String::new()),
            false => self.word_in(Context::Assignment)?,
        };
        Ok(Value::Text(if is_appended { Word::ANY } else { value }))
    }

    fn array(&mut self) -> Result<(), Unclear> {
        loop {
            match self.skip_blanks().ok_or(SYNTAX)? {
                ')' => break,
                '\n' if self.here_documents.is_empty() => self.at += 1,
                // An index is arithmetic.
                '[' | '#' => return Err(SYNTAX),
                _ => _ = self.word()?,
            }
        }
        self.at += 1;
        self.is_at_word_end().then_some(()).ok_or(SYNTAX)
    }

    /// Reads a redirection, if one is next.
    fn redirection(&mut self) -> Result<bool, Unclear> {
        let after = self.rest().trim_start_matches(|c: char| c.is_ascii_digit());
        let descriptor = &self.rest()[..self.rest().len() - after.len()];
        let Some(operator) = REDIRECTIONS.into_iter().find(|it| after.starts_with(it)) else {
            return Ok(false);
        };
        let is_argument = operator.starts_with('&') && !descriptor.is_empty();
        if is_argument || after.starts_with("<(") || after.starts_with(">(") {
            return Ok(false);
        }
        self.at += descriptor.len() + operator.len();
        if descriptor.len() > 1 {
            return Err(DESCRIPTOR);
        }
        let is_input = operator.starts_with('<') && matches!(descriptor, "" | "0");
        if self.skip_blanks() == Some('#') {
            return Err(SYNTAX);
        }
        if self.process_substitution()? {
            return self.is_at_word_end().then_some(true).ok_or(SYNTAX);
        }
        let start = self.at;
        let target = self.word()?;
        let source = &self.text[start..self.at];
        let folders = self.analysis.folders.current.clone();
        match operator {
            "<<<" => {}
            "<<" | "<<-" => self.here_documents.push(HereDocument {
                delimiter: target
                    .known()
                    .filter(|_| !source.contains(['$', '`', '\n']))
                    .ok_or(SYNTAX)?
                    .into(),
                is_expanded: !source.contains(['\'', '"', '\\']),
                strips_tabs: operator == "<<-",
            }),
            // A copy of the input could be opened again for writing, and the shell keeps its own state above 9.
            "<&" | ">&" if matches!(source.as_bytes(), [b'1'..=b'9' | b'-']) => {}
            // Bash expands a file's name after `>&` twice.
            "<&" | ">&" if target.known() != Some(source) => return Err(DESCRIPTOR),
            "<&" | ">&" if source.starts_with('-') || is_number(source.trim_end_matches('-')) => {
                return Err(DESCRIPTOR);
            }
            "<" if is_input => self.analysis.push(Step::Read(target, folders)),
            "<" | "<>" => {
                self.analysis
                    .push(Step::Read(target.clone(), folders.clone()));
                self.analysis.push(Step::Write(target, folders));
            }
            _ => self.analysis.push(Step::Write(target, folders)),
        }
        Ok(true)
    }

    /// Passes a line break, and the here-documents that start after it.
    pub fn end_line(&mut self) -> Result<(), Unclear> {
        self.at += 1;
        let documents = mem::take(&mut self.here_documents);
        documents
            .iter()
            .try_for_each(|document| self.here_document(document))
    }

    fn here_document(&mut self, document: &HereDocument) -> Result<(), Unclear> {
        let whole = self.text;
        let start = self.at;
        let mut end = start;
        let mut lines = self.rest().split_inclusive('\n');
        let last_line = loop {
            let line = lines.next().ok_or(SYNTAX)?;
            let text = line.strip_suffix('\n').unwrap_or(line);
            let text = text.trim_start_matches(|c| c == '\t' && document.strips_tabs);
            if text == document.delimiter {
                break line;
            }
            // Bash joins such lines before it looks for the end, and in a substitution it takes `EOF)` for the end.
            let is_joined = document.is_expanded && text.ends_with('\\');
            if is_joined || self.analysis.is_nested() && text.starts_with(&document.delimiter) {
                self.analysis.unclear(SYNTAX);
            }
            end += line.len();
        };
        let mut outcome = Ok(());
        if document.is_expanded {
            self.analysis.folders.widen();
            self.text = &whole[..end];
            outcome = self.expansions();
            self.text = whole;
        }
        self.at = end + last_line.len();
        outcome
    }

    /// Reads `[[ … ]]`, from after its opening brackets.
    pub fn conditional(&mut self) -> Result<(), Unclear> {
        self.begin_command();
        let mut words = Vec::new();
        if !self.rest().starts_with([' ', '\t']) {
            return Err(SYNTAX);
        }
        while words.last() != Some(&"]]") {
            let next = self.skip_blanks().ok_or(SYNTAX)?;
            let start = self.at;
            match next {
                '#' | ';' | '\n' => return Err(SYNTAX),
                _ if self.process_substitution()? => {}
                '&' | '|' | '(' | ')' | '<' | '>' => self.at += 1,
                _ => _ = self.word()?,
            }
            words.push(&self.text[start..self.at]);
        }
        for (index, pair) in words.windows(2).enumerate() {
            if COMPARISONS.contains(&pair[0]) {
                self.analysis.arithmetic(words[index.saturating_sub(1)]);
                self.analysis.arithmetic(pair[1]);
            }
            if matches!(pair[0], "-v" | "-R") && !is_name(pair[1]) {
                self.analysis.unclear(ARITHMETIC);
            }
        }
        Ok(())
    }
}
