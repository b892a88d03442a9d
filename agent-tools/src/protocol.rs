//! A [`Toolbox`] as a JSON protocol, for hosts in other languages.
//!
//! `{"tool": NAME, "args": {...}}` gets `{"ok": true, "result": TEXT}` or
//! `{"ok": false, "error": TEXT, "code": CODE}`. Either has `"audit_error": TEXT` too if a sink lost the call's record,
//! and `"images": [{"media_type": TYPE, "base64": DATA}]` if the result has any.
//!
//! ```
//! use agent_tools::protocol::{self, Requests};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> std::io::Result<()> {
//! let toolbox = agent_core::Toolbox::new();
//! let input = "{not json\n{\"tool\": \"read_file\"}\n".as_bytes();
//!
//! let mut replies = Vec::new();
//! for request in Requests::new(input) {
//!     replies.push(protocol::respond(&toolbox, request?).await.to_string());
//! }
//! assert!(replies[0].ends_with(r#""code":"invalid_request"}"#));
//! assert!(replies[1].ends_with(r#""code":"unknown_tool"}"#));
//! # Ok(())
//! # }
//! ```

use std::fmt;
use std::io::{self, BufRead, Read};

use agent_core::Toolbox;
use agent_core::message::{ErrorCode, Image, JsonObject, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const DEFAULT_MAX_BYTES: usize = 128 << 20;

/// The tools in OpenAI's function-calling format: an array of `{"type": "function", "function": {...}}`.
pub fn schemas(toolbox: &Toolbox) -> Value {
    let specs = toolbox.all_specs();
    let functions = specs.iter().map(|spec| {
        let function =
            json!({"name": spec.name, "description": spec.description, "parameters": spec.parameters});
        json!({"type": "function", "function": function})
    });
    functions.collect()
}

/// Runs a request. A malformed one runs nothing, and gets the code `invalid_request`.
pub async fn respond(toolbox: &Toolbox, request: Request) -> Reply {
    match request.0 {
        Ok(call) => {
            let result = toolbox.call(&call).await;
            let audit_error = result.audit_failure().map(str::to_owned);
            Reply {
                images: result.images().to_vec(),
                audit_error,
                ..Reply::new(result.text(), result.error().cloned())
            }
        }
        Err(cause) => {
            let text = format!(
                r#"Invalid JSON request: {cause}. Send {{"tool": NAME, "args": {{...}}}}."#
            );
            Reply::new(
                &toolbox.redactor().redact(&text),
                Some(ErrorCode::new("invalid_request")),
            )
        }
    }
}

/// One request as it arrived, well formed or not.
#[derive(Debug, Clone)]
pub struct Request(Result<ToolCall, String>);

impl Request {
    /// Reads the text of a single request.
    pub fn parse(json: &str) -> Self {
        Self::from_json(serde_json::from_str(json))
    }

    fn from_json(object: serde_json::Result<JsonObject>) -> Self {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Fields {
            tool: String,
            #[serde(default)]
            args: Value,
        }
        let fields = object.and_then(|object| serde_json::from_value::<Fields>(object.into()));
        Self(
            fields
                .map(|it| ToolCall::new(it.tool, it.args))
                .map_err(|error| error.to_string()),
        )
    }
}

/// The answer to a [`Request`]. It displays as one line of JSON.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Reply {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<ErrorCode>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<Image>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_error: Option<String>,
}

impl Reply {
    fn new(text: &str, code: Option<ErrorCode>) -> Self {
        let ok = code.is_none();
        Self {
            ok,
            result: ok.then(|| text.into()),
            error: (!ok).then(|| text.into()),
            code,
            images: Vec::new(),
            audit_error: None,
        }
    }

    /// Whether the call succeeded.
    pub fn is_ok(&self) -> bool {
        self.ok
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// Reads one request after another, each on one line or pretty-printed. Reading blocks.
///
/// Broken JSON makes one malformed request, and reading goes on at the next line that is not indented
/// under it. For that to work, a `{` that starts a line, indented no more than the request before it,
/// always starts a new request.
#[derive(Debug)]
pub struct Requests<R> {
    reader: R,
    max_bytes: usize,
    line: Vec<u8>,
    /// How much of `line` is used up.
    at: usize,
    /// The indentation of `line`.
    indentation: usize,
    /// The indentation of the line on which the latest request began.
    margin: usize,
    /// The bytes of the latest request so far.
    length: usize,
    /// The latest request broke off, and its remaining lines are still to come.
    broken: bool,
}

impl<R: BufRead> Requests<R> {
    /// Reads requests of up to 128 MiB.
    pub fn new(reader: R) -> Self {
        Self {
            reader,
            max_bytes: DEFAULT_MAX_BYTES,
            line: Vec::new(),
            at: 0,
            indentation: 0,
            margin: 0,
            length: 0,
            broken: false,
        }
    }

    /// Sets the size past which a request counts as malformed.
    #[must_use]
    pub fn with_max_bytes(mut self, bytes: usize) -> Self {
        self.max_bytes = bytes;
        self
    }

    fn read_request(&mut self) -> io::Result<Option<Request>> {
        while self.line[self.at..].trim_ascii_start().is_empty()
            || self.broken && !self.ends_the_broken_request()
        {
            if !self.read_line()? {
                return Ok(None);
            }
        }
        let opens = matches!(
            self.line[self.at..].trim_ascii_start().first(),
            Some(b'{' | b'[')
        );
        (self.margin, self.length) = (self.indentation, 0);
        let object = self.parse();
        self.broken = object.is_err() && opens;
        match &object {
            Err(error) if error.is_io() => return object.map(|_| None).map_err(Into::into),
            // The request ended early because the next one began, and that is left for the next call.
            Err(_) if self.at == 0 && self.length > 0 => {}
            Err(_) => self.at = self.line.len(),
            Ok(_) => {}
        }
        Ok(Some(match object {
            Err(_) if self.length >= self.max_bytes || self.line.len() > self.max_bytes => {
                Request(Err(format!("it is over {} bytes", self.max_bytes)))
            }
            object => Request::from_json(object),
        }))
    }

    /// Tries the line alone first, because a parser that fails on a stream may still wait for more of it.
    fn parse(&mut self) -> serde_json::Result<JsonObject> {
        let mut objects = serde_json::Deserializer::from_slice(&self.line[self.at..]).into_iter();
        match objects.next() {
            Some(object) if !object.as_ref().is_err_and(serde_json::Error::is_eof) => {
                self.at += objects.byte_offset();
                object
            }
            _ => JsonObject::deserialize(&mut serde_json::Deserializer::from_reader(Body(self))),
        }
    }

    /// Returns `false` at the end of the input.
    fn read_line(&mut self) -> io::Result<bool> {
        self.line.clear();
        self.at = 0;
        let most = (self.max_bytes as u64).saturating_add(1);
        let length = self
            .reader
            .by_ref()
            .take(most)
            .read_until(b'\n', &mut self.line)?;
        if length > self.max_bytes && !self.line.ends_with(b"\n") {
            self.reader.skip_until(b'\n')?;
            // No JSON can hold this byte, so a request that was cut never joins up with the next line.
            self.line.push(0);
        }
        if self.line.starts_with("\u{FEFF}".as_bytes()) {
            self.line.drain(.."\u{FEFF}".len());
        }
        self.indentation = self.line.len() - self.line.trim_ascii_start().len();
        Ok(length > 0)
    }

    /// The first byte of the line, if that is not indented under the latest request.
    fn at_margin(&self) -> Option<u8> {
        self.line
            .get(self.indentation)
            .copied()
            .filter(|_| self.indentation <= self.margin)
    }

    fn ends_the_broken_request(&self) -> bool {
        !matches!(self.at_margin(), None | Some(b'}' | b']'))
    }
}

impl<R: BufRead> Iterator for Requests<R> {
    type Item = io::Result<Request>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_request().transpose()
    }
}

/// The input as far as one request can reach. The parser takes a byte at a time, so it never reads ahead.
struct Body<'a, R>(&'a mut Requests<R>);

impl<R: BufRead> Read for Body<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let input = &mut *self.0;
        if input.length >= input.max_bytes || input.at == input.line.len() && !input.read_line()? {
            return Ok(0);
        }
        if input.at == 0 && input.length > 0 && input.at_margin() == Some(b'{') {
            return Ok(0);
        }
        let read = (&input.line[input.at..]).read(buffer)?;
        input.at += read;
        input.length += read;
        Ok(read)
    }
}
