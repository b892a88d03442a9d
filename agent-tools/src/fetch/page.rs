//! From a response to the text that the model reads.

use std::time::Instant;

use agent_core::text::Redactor;
use agent_core::tool::ToolOutput;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Response, StatusCode};

use super::body::Body;
use super::client::{parse, shown};
use super::failure::Failure;
use super::html;
use super::media::Media;

/// An error page seldom says anything after its first lines.
const ERROR_PAGE_CHARS: usize = 2_000;

/// What to make of HTML.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Article,
    Full,
    Raw,
}

/// All of a page's text, without secrets, and a few lines about it.
pub(super) struct Page {
    pub(super) status: StatusCode,
    head: Vec<String>,
    /// `None` if the response has no text.
    text: Option<String>,
    is_capped: bool,
}

pub(super) struct Download {
    url: String,
    status: StatusCode,
    content: Option<(Media, Body)>,
}

impl Download {
    /// Reads the body only if its type is text.
    pub(super) async fn read(response: Response, max_bytes: usize) -> Result<Self, Failure> {
        let url = shown(response.url());
        let status = response.status();
        let content_type = response
            .headers()
            .get(CONTENT_TYPE)
            .map(|value| String::from_utf8_lossy(value.as_bytes()));
        let content = match content_type.as_deref().and_then(Media::parse) {
            Some(media) => Some((media, Body::read(response, max_bytes).await?)),
            None if !status.is_success() || response.content_length() == Some(0) => None,
            None => {
                let content_type = format!(
                    "{:.80}",
                    content_type.as_deref().unwrap_or("of no stated type")
                );
                return Err(Failure::ContentType { url, content_type });
            }
        };
        Ok(Self {
            url,
            status,
            content,
        })
    }

    /// This blocks, and gives `None` if the deadline passes.
    pub(super) fn render(self, form: Form, redactor: &Redactor, deadline: Instant) -> Option<Page> {
        let mut head = vec![
            format!("URL: {}", self.url),
            format!("Status: {}", self.status.as_u16()),
        ];
        let Some((media, body)) = self.content else {
            return Some(Page {
                status: self.status,
                head,
                text: None,
                is_capped: false,
            });
        };
        head.push(format!("Content-Type: {}", media.name));

        let (source, charset, lossy) = media.decode(&body.bytes);
        if lossy {
            head.push(format!(
                "[Bytes that are not valid {} were replaced.]",
                charset.name()
            ));
        }
        // Redact before converting, which could add markup after a secret that the size limit cut in half.
        let mut text = redact(&source, body.capped, redactor);
        if body.capped {
            head.push(format!(
                "[The download stopped at its size limit, after {} bytes.]",
                body.bytes.len()
            ));
        }
        if media.is_html() && form != Form::Raw && !text.is_empty() {
            let readable = html::readable(&text, form == Form::Full, deadline)?;
            head.extend(readable.remark.map(|remark| format!("[{remark}]")));
            let base = parse(&self.url, None).ok();
            let target = readable
                .forwards_to
                .and_then(|it| parse(&it, base.as_ref()).ok());
            head.extend(
                target.map(|url| format!("[The page forwards to {}; fetch that.]", shown(&url))),
            );
            // Redact again, because tags and character references can disguise a secret.
            text = redactor.redact(&readable.text).into_owned();
        }
        Some(Page {
            status: self.status,
            head,
            text: Some(text),
            is_capped: body.capped,
        })
    }
}

impl Page {
    pub(super) fn is_longer_than(&self, chars: usize) -> bool {
        let text = self.text.as_deref().unwrap_or_default();
        text.chars().nth(chars).is_some()
    }

    /// A few lines about the page and all that was left out, a blank line, and the text from `start` on.
    pub(super) fn part(&self, start: usize, max_chars: usize) -> ToolOutput {
        let mut head = self.head.clone();
        let Some(text) = &self.text else {
            return head.join("\n").into();
        };
        let max_chars = if self.status.is_success() {
            max_chars
        } else {
            max_chars.min(ERROR_PAGE_CHARS)
        };
        let total = text.chars().count();
        let end = start.saturating_add(max_chars).min(total);
        head.extend(match start {
            _ if total == 0 => Some("[The page is empty.]".into()),
            _ if start >= total => Some(format!(
                "[Offset {start} is past the end: there are {total} characters.]"
            )),
            _ if end < total => Some(format!(
                "[Characters {start} to {end} of {total}. Read on with offset {end}.]"
            )),
            0 => None,
            _ => Some(format!("[Characters {start} to {end} of {total}.]")),
        });
        let window: String = text.chars().skip(start).take(max_chars).collect();
        let output = ToolOutput::new(format!("{}\n\n{window}", head.join("\n")));
        output.with_truncated(self.is_capped || end < total)
    }
}

/// A text that was cut may end in half a secret, which an unfinished stream holds back.
fn redact(text: &str, was_cut: bool, redactor: &Redactor) -> String {
    let mut stream = redactor.stream();
    let mut redacted = String::new();
    stream.push(text, &mut redacted);
    if !was_cut {
        stream.finish(&mut redacted);
    }
    redacted
}
