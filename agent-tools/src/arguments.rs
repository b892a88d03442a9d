//! Reads arguments as models write them, for every built-in tool.
//!
//! A spelling with one sensible reading becomes the canonical one. Any other is left to be refused as unknown.

use agent_core::message::JsonObject;
use agent_core::tool::{ToolError, ToolSpec};
use serde_json::{Value, json};

/// Each argument, and what other agents' tools call it. A name counts only for a tool that has the argument.
const ALIASES: &[(&str, &str)] = &[
    ("source", "path file_path from src source_path old_path"),
    (
        "destination",
        "to dest dst target destination_path new_path",
    ),
    (
        "path",
        "file_path filepath file filename file_name target_file absolute_path relative_path dir directory \
         dir_path directory_path target_directory folder",
    ),
    ("content", "contents text file_text file_content"),
    ("old_text", "old_string old_str old search find"),
    ("new_text", "new_string new_str new replace replacement"),
    (
        "start_line",
        "offset start line_start from_line line_offset",
    ),
    ("end_line", "end line_end to_line"),
    ("pattern", "query regex regexp search_term"),
    (
        "include",
        "glob pattern file_pattern include_pattern glob_pattern",
    ),
    ("context_lines", "context -C"),
    ("case_insensitive", "ignore_case -i"),
    ("all", "hidden show_hidden include_hidden no_ignore"),
    ("depth", "max_depth"),
    ("command", "cmd script program"),
    ("args", "arguments"),
    (
        "workdir",
        "cwd dir directory dir_path working_dir working_directory",
    ),
    ("timeout", "timeout_seconds timeout_secs timeout_sec"),
    ("background", "run_in_background is_background"),
    ("terminal", "tty pty"),
    ("id", "job job_id bash_id shell_id session_id"),
    ("input", "chars text stdin"),
    ("url", "uri link"),
    ("offset", "start_index"),
];

/// Words for a person, which change nothing about a call.
const REMARKS: &str = "description explanation reason justification instruction instructions purpose summary \
    thought title";
/// These only ask a tool that reads for less than it gives, and its result says where it stopped.
const NARROWINGS: &str =
    "prompt head_limit max_results max_matches max_length output_mode -n line_numbers";
/// Off, each of these asks for what the tools do anyway.
const SWITCHES: &str = "append dry_run multiline literal fixed_strings background run_in_background is_background \
    terminal tty login with_escalated_permissions";

/// The one normalizer of the built-in tools.
pub(crate) fn normalize(arguments: &mut JsonObject, tool: &ToolSpec) -> Result<(), ToolError> {
    normalize_object(arguments, &tool.parameters, tool.read_only)
}

fn normalize_object(
    fields: &mut JsonObject,
    schema: &Value,
    only_reads: bool,
) -> Result<(), ToolError> {
    let mut call = Call {
        fields,
        known: &schema["properties"],
    };
    for (typed, value) in std::mem::take(call.fields) {
        let name = call.canonical_name(&typed, &value);
        let is_required = schema["required"]
            .as_array()
            .is_some_and(|names| names.iter().any(|required| *required == name));
        let says_nothing = match call.takes(&name) {
            true => value.is_null() || !is_required && is_blank(&value, &call.known[&name]),
            false => is_harmless(&name, &value, only_reads),
        };
        if !says_nothing {
            call.set(&name, value)?;
        }
    }
    call.convert_window()?;
    call.convert_search()?;
    call.convert_command()?;
    call.normalize_edits()
}

/// The arguments of one call, and the schemas of those that its tool takes.
struct Call<'a> {
    fields: &'a mut JsonObject,
    known: &'a Value,
}

impl Call<'_> {
    fn takes(&self, name: &str) -> bool {
        self.known.get(name).is_some()
    }

    fn canonical_name(&self, typed: &str, value: &Value) -> String {
        let name = snake_case(typed);
        // `regex: true` is a switch, and no pattern.
        let fits = |ours: &str| !value.is_boolean() || self.known[ours]["type"] == "boolean";
        let alias = ALIASES
            .iter()
            .find(|(ours, theirs)| self.takes(ours) && fits(ours) && lists(theirs, &name));
        match alias {
            Some((ours, _)) if !self.takes(&name) => (*ours).into(),
            _ => name,
        }
    }

    fn set(&mut self, name: &str, value: Value) -> Result<(), ToolError> {
        if self.fields.get(name).is_some_and(|other| *other != value) {
            return Err(ToolError::invalid_arguments(format!(
                "`{name:.80}` is given twice, under two names and with different values. Give it once."
            )));
        }
        self.fields.insert(name.into(), value);
        Ok(())
    }

    /// Removes the first of `names` that `read` can make sense of.
    fn take<T>(&mut self, names: &str, read: impl Fn(&Value) -> Option<T>) -> Option<T> {
        names.split_whitespace().find_map(|name| {
            let value = read(&unquoted(self.fields.get(name)?))?;
            self.fields.shift_remove(name).map(|_| value)
        })
    }

    fn number(&self, name: &str) -> Option<i64> {
        integer(&unquoted(self.fields.get(name)?))
    }

    fn convert_window(&mut self) -> Result<(), ToolError> {
        if !self.takes("end_line") {
            return Ok(());
        }
        let pair = |value: &Value| serde_json::from_value::<(i64, i64)>(value.clone()).ok();
        if let Some((start, end)) = self.take("view_range line_range lines", pair) {
            self.set("start_line", start.into())?;
            self.set("end_line", end.into())?;
        }
        if let Some(lines @ 1..) = self.take("tail", count) {
            self.set("start_line", (-lines).into())?;
        }
        if let Some(lines @ 1..) = self.take("limit head max_lines num_lines line_count", count) {
            let start = self.number("start_line").unwrap_or(1);
            let end = start.saturating_add(lines - 1);
            let end = if start < 0 { end.min(-1) } else { end };
            let given = self.number("end_line").filter(|given| *given > 0);
            let end = given.map_or(end, |given| given.min(end));
            self.fields.insert("end_line".into(), end.into());
        }
        Ok(())
    }

    fn convert_search(&mut self) -> Result<(), ToolError> {
        if self.takes("depth") && self.take("recursive", Value::as_bool) == Some(false) {
            self.set("depth", 1.into())?;
        }
        if !self.takes("context_lines") {
            return Ok(());
        }
        if let Some(is_sensitive) = self.take("case_sensitive", Value::as_bool) {
            self.set("case_insensitive", (!is_sensitive).into())?;
        }
        while let Some(lines) = self.take("-A -B before_context after_context", count) {
            let widest = lines.max(self.number("context_lines").unwrap_or(0));
            self.fields.insert("context_lines".into(), widest.into());
        }
        let is_regex = self.take("regex is_regex is_regexp use_regex", Value::as_bool);
        let is_literal = self.take("literal fixed_strings", Value::as_bool);
        if (is_literal == Some(true) || is_regex == Some(false))
            && let Some(Value::String(pattern)) = self.fields.get_mut("pattern")
        {
            let escape = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\');
            let escaped = pattern.chars().flat_map(|c| [escape(c), Some(c)]);
            *pattern = escaped.flatten().collect();
        }
        Ok(())
    }

    fn convert_command(&mut self) -> Result<(), ToolError> {
        if self.takes("timeout")
            && let Some(milliseconds @ 1..) = self.take("timeout_ms", count)
        {
            self.set("timeout", json!(milliseconds as f64 / 1000.0))?;
        }
        let Some(command @ Value::Array(_)) = self.fields.get("command") else {
            return Ok(());
        };
        let words = serde_json::from_value::<Vec<String>>(command.clone());
        let command = match words.as_deref() {
            Ok([program, args @ ..]) if self.takes("args") => {
                self.set("args", json!(args))?;
                program.clone()
            }
            Ok([shell, flag, script]) if lists("bash sh", shell) && lists("-c -lc", flag) => {
                script.clone()
            }
            // Any other list may be the words of one command, or several commands.
            _ => return Ok(()),
        };
        self.fields.insert("command".into(), command.into());
        Ok(())
    }

    /// What stands beside the list of edits is for each edit that has none of its own.
    fn normalize_edits(&mut self) -> Result<(), ToolError> {
        if !self.takes("edits") {
            return Ok(());
        }
        let names = ["path", "file_path"];
        let path = names
            .iter()
            .find_map(|name| self.fields.shift_remove(*name));
        let verbatim = self.fields.shift_remove("verbatim");
        let Some(edits) = self.fields.get_mut("edits") else {
            return Ok(());
        };
        if edits.is_string() {
            *edits = unquoted(edits);
        }
        let edits = edits.as_array_mut().into_iter().flatten();
        for edit in edits.filter_map(Value::as_object_mut) {
            normalize_object(edit, &self.known["edits"]["items"], false)?;
            for (name, value) in [("path", &path), ("verbatim", &verbatim)] {
                if let Some(value) = value {
                    edit.entry(name).or_insert_with(|| value.clone());
                }
            }
        }
        Ok(())
    }
}

fn lists(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|listed| listed == name)
}

fn snake_case(name: &str) -> String {
    if name.starts_with('-') {
        return name.into();
    }
    let (mut snake, mut last) = (String::new(), ' ');
    for c in name.chars() {
        if c.is_ascii_uppercase() && last.is_ascii_lowercase() {
            snake.push('_');
        }
        snake.push(c.to_ascii_lowercase());
        last = c;
    }
    snake
}

/// The number, switch, list or object that a string spells.
fn unquoted(value: &Value) -> Value {
    let spelled = value.as_str().and_then(|it| serde_json::from_str(it).ok());
    spelled.unwrap_or_else(|| value.clone())
}

fn integer(value: &Value) -> Option<i64> {
    let number = value.as_f64().filter(|number| number.fract() == 0.0)?;
    Some(number as i64)
}

fn count(value: &Value) -> Option<i64> {
    integer(value).filter(|number| *number >= 0)
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == "" || *value == json!([]) || *value == json!({})
}

fn is_blank(value: &Value, schema: &Value) -> bool {
    let is_text = schema["type"] == "string";
    is_empty(value) || !is_text && integer(&unquoted(value)) == Some(0)
}

/// Whether an argument that the tool does not have can be dropped.
fn is_harmless(name: &str, value: &Value, only_reads: bool) -> bool {
    let is_utf8 = |text: &str| lists("utf-8 utf8", &text.to_ascii_lowercase());
    let asks_for_the_usual = match name {
        "encoding" => value.as_str().is_some_and(is_utf8),
        "expected_replacements" => *value == 1,
        "create_dirs" | "create_directories" | "overwrite" => *value == true,
        "format" => *value == "markdown" || *value == "text",
        _ => *value == false && lists(SWITCHES, name),
    };
    asks_for_the_usual
        || is_empty(value)
        || lists(REMARKS, name)
        || only_reads && lists(NARROWINGS, name)
}
