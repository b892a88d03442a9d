//! Reads a word: its quotes, its expansions and the scripts within them.

use super::reader::Reader;
use super::syntax;
use super::unclear::{SYNTAX, Unclear};
use super::variables::{is_name, is_number, split_name};
use super::word::{Word, WordBuilder};

const EXPANSION: Unclear = "it has an expansion that bash could run as code";

/// Where text stands, which decides what is special in it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Context {
    Argument,
    /// A value, which is neither split nor matched against files.
    Assignment,
    /// Double quotes or a here-document.
    Quotes,
}

impl<'a> Reader<'a> {
    pub fn word(&mut self) -> Result<Word, Unclear> {
        self.word_in(Context::Argument)
    }

    pub fn word_in(&mut self, context: Context) -> Result<Word, Unclear> {
        let start = self.at;
        let mut word = WordBuilder::default();
        // What stands outside quotes and expansions, and how much of the word came before the first brace there.
        let mut bare = String::new();
        let mut before_braces = None;
        while !self.is_at_word_end() {
            if self.quotation(&mut word)? || self.expansion(&mut word, context)? {
                continue;
            }
            if self.process_substitution()? {
                word.open();
                continue;
            }
            let is_first = self.at == start;
            let character = self.character()?;
            match character {
                "~" if is_first || bare.ends_with(['=', ':']) => word.open(),
                "*" | "?" if context == Context::Argument => word.multiply(),
                "[" if context == Context::Argument && !self.is_at_word_end() => word.multiply(),
                "{" => _ = before_braces.get_or_insert(word.len()),
                _ => {}
            }
            word.push(character);
            bare += character;
        }
        if let Some(length) = before_braces
            && has_brace_expansion(&bare)?
        {
            word.multiply_from(length);
        }
        (self.at > start).then(|| word.finish()).ok_or(SYNTAX)
    }

    pub fn is_at_word_end(&self) -> bool {
        self.is_at_delimiter() && !self.is_at_process_substitution()
    }

    fn is_at_process_substitution(&self) -> bool {
        self.rest().starts_with("<(") || self.rest().starts_with(">(")
    }

    /// Reads to the end of the text as bash does a here-document.
    pub fn expansions(&mut self) -> Result<(), Unclear> {
        while !self.rest().is_empty() {
            self.quoted_piece(&mut WordBuilder::default())?;
        }
        Ok(())
    }

    fn character(&mut self) -> Result<&'a str, Unclear> {
        let rest = self.rest();
        let length = rest.chars().next().ok_or(SYNTAX)?.len_utf8();
        self.at += length;
        Ok(&rest[..length])
    }

    /// Reads quoted text or an escaped character, if that is next.
    fn quotation(&mut self, word: &mut WordBuilder) -> Result<bool, Unclear> {
        if self.eat("'") {
            let (text, _) = self.rest().split_once('\'').ok_or(SYNTAX)?;
            word.push(text);
            self.at += text.len() + 1;
        } else if self.eat("$'") {
            self.c_string(word)?;
        } else if self.eat("\"") {
            while !self.eat("\"") {
                self.quoted_piece(word)?;
            }
        } else if self.eat("\\") {
            // Across lines, even a keyword or an assignment can be spelled in halves.
            word.push(
                Some(self.character()?)
                    .filter(|it| *it != "\n")
                    .ok_or(SYNTAX)?,
            );
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn quoted_piece(&mut self, word: &mut WordBuilder) -> Result<(), Unclear> {
        if self.eat("\\") {
            match self.character()? {
                "\n" => {}
                escaped @ ("$" | "`" | "\"" | "\\") => word.push(escaped),
                other => word.push(&format!("\\{other}")),
            }
        } else if !self.expansion(word, Context::Quotes)? {
            word.push(self.character()?);
        }
        Ok(())
    }

    /// Reads `$'…'`, from after its opening quote.
    fn c_string(&mut self, word: &mut WordBuilder) -> Result<(), Unclear> {
        loop {
            match self.character()? {
                "'" => return Ok(()),
                "\\" => match self.character()? {
                    "n" => word.push("\n"),
                    "t" => word.push("\t"),
                    escaped @ ("'" | "\"" | "\\") => word.push(escaped),
                    _ => word.open(),
                },
                other => word.push(other),
            }
        }
    }

    /// Reads what a `$` or a backtick starts, if that is next.
    fn expansion(&mut self, word: &mut WordBuilder, context: Context) -> Result<bool, Unclear> {
        let is_quoted = context != Context::Argument;
        if self.eat("`") {
            self.backticks()?;
        } else if self.eat("$((") {
            self.arithmetic()?;
        } else if self.eat("$(") {
            let script = self.substitution()?;
            if let Some(text) = constant_output(script).filter(|_| is_quoted) {
                word.push(text);
                return Ok(true);
            }
        } else if self.eat("${") {
            let start = self.at;
            self.analysis.enter()?;
            let outcome = self.parameter(context);
            self.analysis.leave();
            outcome?;
            if self.text[start..self.at].contains('@') {
                word.expand(false);
            }
        } else {
            return self.plain_parameter(word, context);
        }
        word.expand(is_quoted);
        Ok(true)
    }

    fn plain_parameter(
        &mut self,
        word: &mut WordBuilder,
        context: Context,
    ) -> Result<bool, Unclear> {
        let Some(after) = self.rest().strip_prefix('$') else {
            return Ok(false);
        };
        let is_in_quotes = context == Context::Quotes;
        match after.chars().next() {
            Some('[') => return Err(EXPANSION),
            Some('\\') if after.starts_with("\\\n") => return Err(SYNTAX),
            // Text in `$"…"` may be translated, and then expanded.
            Some('"') if !is_in_quotes => return Err(EXPANSION),
            // These are numbers, which nothing splits.
            Some('?' | '#' | '$') => word.open(),
            Some('@') => word.expand(false),
            Some('0'..='9' | '*' | '!' | '-') => word.expand(context != Context::Argument),
            Some('a'..='z' | 'A'..='Z' | '_') => {
                self.at += split_name(after).0.len() - 1;
                word.expand(context != Context::Argument);
            }
            _ => return Ok(false),
        }
        self.at += 2;
        Ok(true)
    }

    /// Reads `${…}`, from after its opening brace.
    fn parameter(&mut self, context: Context) -> Result<(), Unclear> {
        if !self.rest().starts_with("#}") {
            self.eat("#");
        }
        let name = match split_name(self.rest()).0 {
            "" if self.rest().starts_with(['@', '*', '#', '?']) => &self.rest()[..1],
            "" => return Err(EXPANSION),
            name => name,
        };
        self.at += name.len();
        if !self.eat("[@]") && !self.eat("[*]") && self.eat("[") {
            self.arithmetic_up_to(']')?;
        }
        let has_colon = self.eat(":");
        match self.rest().chars().next().ok_or(SYNTAX)? {
            '=' if is_name(name) => self.analysis.assign(name, &Word::ANY, false),
            '-' | '+' | '?' => {}
            _ if has_colon => return self.arithmetic_up_to('}'),
            '}' | '#' | '%' | '/' | '^' | ',' => {}
            _ => return Err(EXPANSION),
        }
        let is_in_quotes = context == Context::Quotes;
        let ignored = &mut WordBuilder::default();
        while !self.eat("}") {
            // What these mean here depends on the operator, and on bash's version.
            let is_quote = self.rest().starts_with('\'') || self.rest().starts_with("$'");
            if is_quote && is_in_quotes
                || self.rest().starts_with('{')
                || self.is_at_process_substitution()
            {
                return Err(SYNTAX);
            }
            if self.rest().starts_with('"') && is_in_quotes {
                self.nested_quotes()?;
            } else if !self.quotation(ignored)? && !self.expansion(ignored, context)? {
                self.character()?;
            }
        }
        Ok(())
    }

    /// Reads `"…"` within `"${…}"`. Bash drops such quotes before it expands, so they could hide a `$(`.
    fn nested_quotes(&mut self) -> Result<(), Unclear> {
        let start = self.at;
        self.quotation(&mut WordBuilder::default())?;
        let text = &self.text[start..self.at];
        let is_plain =
            !text.contains('\\') && !text.ends_with("$\"") && !self.text[..start].ends_with('$');
        is_plain.then_some(()).ok_or(EXPANSION)
    }

    /// Reads `((…))`, from after its opening brackets.
    pub fn arithmetic(&mut self) -> Result<(), Unclear> {
        self.arithmetic_up_to(')')?;
        self.eat(")").then_some(()).ok_or(SYNTAX)
    }

    fn arithmetic_up_to(&mut self, closer: char) -> Result<(), Unclear> {
        let start = self.at;
        self.analysis.enter()?;
        let outcome = self.balanced_up_to(closer);
        self.analysis.leave();
        outcome?;
        self.analysis.arithmetic(&self.text[start..self.at]);
        self.at += 1;
        Ok(())
    }

    fn balanced_up_to(&mut self, closer: char) -> Result<(), Unclear> {
        let mut brackets = 0_usize;
        loop {
            match self.rest().chars().next().ok_or(SYNTAX)? {
                next if next == closer && brackets == 0 => return Ok(()),
                '(' => brackets += 1,
                ')' => brackets = brackets.checked_sub(1).ok_or(SYNTAX)?,
                // A quote could hide a bracket from bash.
                '"' => self.analysis.unclear(SYNTAX),
                _ => {}
            }
            self.quoted_piece(&mut WordBuilder::default())?;
        }
    }

    /// Reads `<(…)` or `>(…)`, if that is next.
    pub fn process_substitution(&mut self) -> Result<bool, Unclear> {
        let is_next = self.eat("<(") || self.eat(">(");
        if is_next {
            self.substitution()?;
        }
        Ok(is_next)
    }

    /// Reads a script and its closing bracket. The grammar says where that is, and reading the script alone proves it.
    fn substitution(&mut self) -> Result<&'a str, Unclear> {
        let length = match self.substitutions.get(&self.at) {
            Some(end) => end.checked_sub(self.at),
            None => self.overlooked_length()?,
        };
        let script = length
            .and_then(|length| self.rest().get(..length))
            .ok_or(SYNTAX)?;
        self.analysis.script(script);
        self.at += script.len();
        // Versions of bash differ on where a waiting here-document would then start.
        let is_sure = self.here_documents.is_empty() || !script.contains('\n');
        (self.eat(")") && is_sure).then_some(script).ok_or(SYNTAX)
    }

    /// The length of the script in a substitution that the grammar missed, as it does some in here-documents.
    fn overlooked_length(&self) -> Result<Option<usize>, Unclear> {
        let rest = &self.text[self.at - 2..];
        // To parse all the rest for each would cost the square of their number.
        for text in [rest.lines().next().unwrap_or(rest), rest] {
            let tree = syntax::parse(text, self.analysis.deadline)?;
            if let Some(end) = syntax::substitutions(&tree).get(&2) {
                return Ok(end.checked_sub(2));
            }
        }
        Ok(None)
    }

    /// Reads a script in backticks, from after the first.
    fn backticks(&mut self) -> Result<(), Unclear> {
        let mut script = String::new();
        loop {
            match self.character()? {
                "`" => break,
                "\\" => match self.character()? {
                    escaped @ ("$" | "`" | "\\") => script += escaped,
                    // Whether these lose their backslash depends on all the quotes around them.
                    "\"" | "\n" => return Err(SYNTAX),
                    other => script.extend(["\\", other]),
                },
                other => script += other,
            }
        }
        self.analysis.script(&script);
        Ok(())
    }
}

/// Whether the unquoted characters of a word hold a list or a range in braces.
///
/// Those are expanded before all else, so a `$` or a range of letters, which may span a backtick, could spell new code.
fn has_brace_expansion(bare: &str) -> Result<bool, Unclear> {
    let inside = bare
        .split_once('{')
        .and_then(|(_, rest)| rest.rsplit_once('}'));
    let Some((inside, _)) = inside.filter(|(it, _)| it.contains(',') || it.contains("..")) else {
        return Ok(false);
    };
    let is_harmless =
        |part: &str| !part.contains("..") || part.contains('/') || part.split("..").all(is_number);
    match !bare.contains('$') && inside.split(['{', '}', ',']).all(is_harmless) {
        true => Ok(true),
        false => Err(EXPANSION),
    }
}

/// What `script` prints, if all it does is `cat` a quoted here-document, as agents do for a commit's message.
fn constant_output(script: &str) -> Option<&str> {
    let (first_line, rest) = script
        .trim_start()
        .strip_prefix("cat <<")?
        .split_once('\n')?;
    let quoted = first_line.trim().strip_prefix(['\'', '"'])?;
    let delimiter = quoted.strip_suffix(['\'', '"']).filter(|it| is_name(it))?;
    let (text, last_line) = rest.trim_end_matches([' ', '\t', '\n']).rsplit_once('\n')?;
    let ends_once = last_line == delimiter && text.split('\n').all(|line| line != delimiter);
    ends_once.then(|| text.trim_end_matches('\n'))
}
