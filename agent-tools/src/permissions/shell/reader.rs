//! Follows the syntax tree through a script, and checks that no text escapes notice.

use std::collections::HashMap;

use tree_sitter::Node;

use super::analysis::Analysis;
use super::unclear::{SYNTAX, Unclear};
use super::variables::{is_name, is_number};
use super::word::Word;
use super::{programs, syntax};

/// The nodes that only join commands. Unlike a loop or a branch, one may begin in text that has been read.
const JOINS: [&str; 4] = ["program", "list", "pipeline", "redirected_statement"];
const BLOCKS: [&str; 13] = [
    "c_style_for_statement",
    "case_item",
    "case_statement",
    "compound_statement",
    "do_group",
    "elif_clause",
    "else_clause",
    "for_statement",
    "function_definition",
    "if_statement",
    "negated_command",
    "subshell",
    "while_statement",
];
/// The nodes at which a simple command starts.
const COMMANDS: [&str; 9] = [
    "command",
    "declaration_command",
    "file_redirect",
    "heredoc_redirect",
    "herestring_redirect",
    "test_command",
    "unset_command",
    "variable_assignment",
    "variable_assignments",
];
const TOKENS: &str = "&& || | |& ; & ;; ;& ;;& ( ) { } ! if then elif else fi while until do done for in case esac \
    function";

pub(super) struct Reader<'a> {
    pub text: &'a str,
    /// All before this has been accounted for.
    pub at: usize,
    pub analysis: &'a mut Analysis,
    /// See [`syntax::substitutions`].
    pub substitutions: HashMap<usize, usize>,
    /// Those whose text starts on the next line.
    pub here_documents: Vec<HereDocument>,
    /// The operator or keyword since the last command, if there is one.
    pub last_token: &'a str,
    /// The end of the loops that have been entered.
    loops_end: usize,
    loop_variable: &'a str,
}

pub(super) struct HereDocument {
    pub delimiter: String,
    pub is_expanded: bool,
    pub strips_tabs: bool,
}

impl Analysis {
    /// Reads a script that runs in a shell of its own.
    pub fn script(&mut self, text: &str) {
        let folder = self.folders.current.clone();
        let is_in_loop = self.folders.is_in_loop;
        self.nested(|analysis| {
            let tree = syntax::parse(text, analysis.deadline)?;
            let mut reader = Reader::new(text, analysis);
            reader.substitutions = syntax::substitutions(&tree);
            syntax::walk(&tree, |node, parent| {
                reader.analysis.folders.is_in_loop =
                    is_in_loop || node.start_byte() < reader.loops_end;
                reader.visit(node, parent).unwrap_or_else(|cause| {
                    reader.analysis.unclear(cause);
                    reader.at = reader.at.max(node.end_byte()).min(text.len());
                    reader.at = text.ceil_char_boundary(reader.at);
                    false
                })
            });
            reader.skip_to(text.len());
            reader.here_documents.is_empty().then_some(()).ok_or(SYNTAX)
        });
        self.folders.current = folder;
        self.folders.is_in_loop = is_in_loop;
    }
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, analysis: &'a mut Analysis) -> Self {
        Self {
            text,
            at: 0,
            analysis,
            substitutions: HashMap::new(),
            here_documents: Vec::new(),
            // The first command runs where the script starts.
            last_token: "&&",
            loops_end: 0,
            loop_variable: "",
        }
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let is_next = self.rest().starts_with(text);
        if is_next {
            self.at += text.len();
        }
        is_next
    }

    /// Passes over blanks within a line, and returns the next character.
    pub fn skip_blanks(&mut self) -> Option<char> {
        while self.eat(" ") || self.eat("\t") || self.is_at_continuation() && self.eat("\\\n") {}
        self.rest().chars().next()
    }

    /// Whether a backslash joins two lines here, and not two halves of a word or an operator.
    pub fn is_at_continuation(&self) -> bool {
        let Some(next_line) = self.rest().strip_prefix("\\\n") else {
            return false;
        };
        self.text[..self.at].ends_with([' ', '\t']) || next_line.starts_with([' ', '\t'])
    }

    /// Passes over what lies between commands: blanks, comments and here-documents.
    fn skip_to(&mut self, position: usize) {
        while let Some(next) = self.skip_blanks().filter(|_| self.at < position) {
            let outcome = match next {
                '\n' => self.end_line(),
                '#' => self.comment(),
                _ => Err(SYNTAX),
            };
            if let Err(cause) = outcome {
                self.analysis.unclear(cause);
                self.at = self.text.ceil_char_boundary(self.at.max(position));
            }
        }
    }

    fn comment(&mut self) -> Result<(), Unclear> {
        let line_break = self.rest().find('\n');
        self.at += line_break.unwrap_or(self.rest().len());
        // In a substitution, it would run on past the closing bracket.
        match line_break.is_none() && self.analysis.is_nested() {
            true => Err(SYNTAX),
            false => Ok(()),
        }
    }

    /// Returns whether the node's children are still to be visited.
    fn visit(&mut self, node: Node<'_>, parent: Option<Node<'_>>) -> Result<bool, Unclear> {
        self.skip_to(node.start_byte());
        let kind = node.kind();
        let parent_kind = parent.map_or("", |parent| parent.kind());
        let is_begun = node.start_byte() < self.at;
        let is_token = !node.is_named();
        // The tokens of `for ((…))` are read all at once.
        let is_keyword =
            is_token && BLOCKS.contains(&parent_kind) && parent_kind != "c_style_for_statement";
        let is_missing = node.has_error() && node.byte_range().is_empty();
        if is_missing || is_keyword && is_begun {
            return Err(SYNTAX);
        }
        if node.end_byte() <= self.at || kind == "comment" {
            return Ok(false);
        }
        if JOINS.contains(&kind) || is_begun && COMMANDS.contains(&kind) {
            return Ok(true);
        }
        let is_operand = matches!(
            parent_kind,
            "for_statement" | "case_statement" | "case_item"
        );
        match kind {
            _ if is_begun => self.analysis.unclear(SYNTAX),
            _ if self.eat("((") => {
                self.arithmetic()?;
                self.last_token = "";
            }
            "test_command" if self.eat("[[") => self.conditional()?,
            _ if is_token => self.token(node)?,
            _ if BLOCKS.contains(&kind) => {
                if kind.ends_with("for_statement") || kind == "while_statement" {
                    self.loops_end = self.loops_end.max(node.end_byte());
                }
            }
            // The grammar knows neither `<>` nor `<<<` after a loop.
            _ if COMMANDS.contains(&kind) || self.rest().starts_with('<') => {
                self.simple_command()?
            }
            "ERROR" => self.analysis.unclear(SYNTAX),
            "variable_name" if parent_kind == "for_statement" => self.loop_variable()?,
            "word" if parent_kind == "function_definition" => self.function_name()?,
            _ if is_operand => self.operand(parent_kind == "for_statement")?,
            _ => {
                // The grammar took it for less than a command, but a rule may deny what bash makes of it.
                self.analysis.unclear(SYNTAX);
                self.simple_command()?;
            }
        }
        Ok(node.end_byte() > self.at)
    }

    fn token(&mut self, node: Node<'_>) -> Result<(), Unclear> {
        let token = self.text.get(node.byte_range()).ok_or(SYNTAX)?;
        self.at = node.end_byte();
        self.last_token = token;
        if !continues_chain(token) {
            self.analysis.folders.widen();
        }
        let is_whole = token.starts_with(is_delimiter) || self.is_at_delimiter();
        let is_known = TOKENS.split_whitespace().any(|known| known == token);
        (is_whole && is_known).then_some(()).ok_or(SYNTAX)
    }

    pub fn is_at_delimiter(&self) -> bool {
        self.rest().chars().next().is_none_or(is_delimiter) || self.is_at_continuation()
    }

    fn loop_variable(&mut self) -> Result<(), Unclear> {
        let start = self.at;
        self.word()?;
        self.loop_variable = Some(&self.text[start..self.at])
            .filter(|name| is_name(name))
            .ok_or(SYNTAX)?;
        self.skip_blanks();
        if !self.rest().starts_with("in") {
            self.analysis.assign(self.loop_variable, &Word::ANY, false);
        }
        Ok(())
    }

    /// Reads a word after `for … in`, or a word or a pattern of a `case`.
    fn operand(&mut self, is_of_loop: bool) -> Result<(), Unclear> {
        self.analysis.folders.widen();
        let start = self.at;
        let value = self.word()?;
        let range = self.text[start..self.at]
            .strip_prefix('{')
            .and_then(|it| it.strip_suffix('}'));
        match range.is_some_and(|range| range.contains("..") && range.split("..").all(is_number)) {
            _ if !is_of_loop => {}
            true => self.analysis.set(self.loop_variable, None, false),
            false => self.analysis.assign(self.loop_variable, &value, false),
        }
        Ok(())
    }

    fn function_name(&mut self) -> Result<(), Unclear> {
        self.analysis.folders.has_deferred_code = true;
        match self.word()?.known() {
            Some(name) if !programs::is_understood(name) => Ok(()),
            _ => Err("it redefines a command"),
        }
    }
}

/// Whether what follows `token` runs only where the commands before it left the shell.
pub(super) fn continues_chain(token: &str) -> bool {
    matches!(token, "&&" | "|" | "|&")
}

fn is_delimiter(character: char) -> bool {
    " \t\n;&|<>()".contains(character)
}
