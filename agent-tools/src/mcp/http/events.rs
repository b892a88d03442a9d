//! Reads server-sent events, within the limit on a message.
//!
//! The `sse-stream` crate buffers without a limit, and ends the stream at an unknown field or a byte that is not UTF-8.

use std::ops::RangeInclusive;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use reqwest::Response;
use rmcp::model::RequestId;
use sse_stream::{Error, Sse};

use crate::json_rpc::MessageBuffer;
use crate::mcp::wire;

/// Of any line but data.
const MAX_LINE_BYTES: usize = 4_096;
/// How long a server may ask the client to wait before it resumes a stream, in milliseconds.
const RETRY: RangeInclusive<u64> = 100..=60_000;
const DATA: &[u8] = b"data:";
const BOM: &[u8] = "\u{feff}".as_bytes();

pub(super) type Events = BoxStream<'static, Result<Sse, Error>>;

/// Each event's data is a message that rmcp can parse. `request` is the one that the stream answers.
pub(super) fn read(response: Response, request: Option<RequestId>, max_bytes: usize) -> Events {
    let next = |(mut response, mut parser): (Response, Parser)| async move {
        let events: Vec<_> = match response.chunk().await.transpose()? {
            Ok(bytes) => parser.push(&bytes).into_iter().map(Ok).collect(),
            Err(error) => vec![Err(Error::Body(error.into()))],
        };
        Some((stream::iter(events), (response, parser)))
    };
    let parser = Parser::new(request, max_bytes);
    stream::unfold((response, parser), next).flatten().boxed()
}

struct Parser {
    request: Option<RequestId>,
    /// The current line, or as much of it as shows that it is data.
    line: Vec<u8>,
    follows_cr: bool,
    data: MessageBuffer,
    /// The other fields of the current event.
    event: Sse,
}

impl Parser {
    fn new(request: Option<RequestId>, max_bytes: usize) -> Self {
        Self {
            request,
            line: Vec::new(),
            follows_cr: false,
            data: MessageBuffer::new(max_bytes),
            event: Sse::default(),
        }
    }

    fn push(&mut self, bytes: &[u8]) -> Vec<Sse> {
        let mut events = Vec::new();
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let follows_cr = std::mem::replace(&mut self.follows_cr, piece.ends_with(b"\r"));
            match piece {
                b"\n" if follows_cr => {}
                [text @ .., b'\r' | b'\n'] => {
                    self.extend_line(text);
                    events.extend(self.end_line());
                }
                text => self.extend_line(text),
            }
        }
        events
    }

    fn extend_line(&mut self, mut text: &[u8]) {
        while self.line != DATA
            && self.line.len() <= MAX_LINE_BYTES
            && let [byte, rest @ ..] = text
        {
            self.line.push(*byte);
            text = rest;
            if self.line == BOM {
                self.line.clear();
            }
        }
        if self.line == DATA {
            self.data.push(text);
        }
    }

    fn end_line(&mut self) -> Vec<Sse> {
        let line = std::mem::take(&mut self.line);
        if line.is_empty() {
            return self.end_event();
        }
        let text = String::from_utf8_lossy(&line);
        let (field, value) = text.split_once(':').unwrap_or((&text, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            _ if line.len() > MAX_LINE_BYTES => {}
            "data" => self.data.push(b"\n"),
            "event" => self.event.event = Some(value.into()),
            "id" if !value.is_empty() => self.event.id = Some(value.into()),
            "retry" => {
                let wait = value.parse::<u64>().ok();
                self.event.retry = wait.map(|it| it.clamp(*RETRY.start(), *RETRY.end()));
            }
            _ => {}
        }
        Vec::new()
    }

    fn end_event(&mut self) -> Vec<Sse> {
        let mut event = std::mem::take(&mut self.event);
        let mut messages = wire::decode(self.data.take(), self.request.as_ref());
        if !matches!(event.event.take().as_deref(), None | Some("" | "message")) {
            messages.clear();
        }
        let carrying = |message| Sse {
            data: serde_json::to_string(message).ok(),
            ..Sse::default()
        };
        std::iter::once(event)
            .chain(messages.iter().map(carrying))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Parser;

    const STREAM: &str = "\u{feff}id: 7\n: a comment\nunknown: field\nretry: 0\ndata\n\n\
        event: other\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":1}\n\n\
        event: message\ndata:{\"jsonrpc\":\"2.0\",\ndata: \"id\":2,\"result\":\"é\"}\n\n\
        data: {\"jsonrpc\":\"2.0\",\"id\":3,\"result\":3}\n";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn events_do_not_depend_on_line_ends_or_pieces(end in "\n|\r|\r\n", piece in 1..40_usize) {
            let mut parser = Parser::new(None, 1_000);
            let stream = STREAM.replace('\n', &end);
            let events: Vec<_> = stream.as_bytes().chunks(piece).flat_map(|it| parser.push(it)).collect();
            prop_assert_eq!((events[0].id.as_deref(), events[0].retry), (Some("7"), Some(100)));
            let data: Vec<_> = events.into_iter().filter_map(|event| event.data).collect();
            prop_assert_eq!(data, [r#"{"jsonrpc":"2.0","id":2,"result":{"opaque":"é"}}"#]);
        }
    }
}
