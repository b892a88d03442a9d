//! The text of a page, from its tokens alone.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{BufferQueue, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer};

use super::limits::steps;

const INLINE: [&str; 9] = ["a", "b", "code", "em", "font", "i", "span", "strong", "u"];

/// `None` if the deadline passes first.
pub(super) fn text(html: &str, deadline: Instant) -> Option<String> {
    let tokenizer = Tokenizer::new(Text::default(), Default::default());
    let input = BufferQueue::default();
    for step in steps(html) {
        if Instant::now() >= deadline {
            return None;
        }
        input.push_back(step.into());
        let _ = tokenizer.feed(&input);
    }
    tokenizer.end();
    let text = tokenizer.sink.text.take();
    Some(
        text.lines()
            .map(str::trim_end)
            .filter(|line| !line.is_empty())
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

#[derive(Default)]
struct Text {
    text: RefCell<String>,
    in_code: Cell<bool>,
}

impl TokenSink for Text {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        match token {
            Token::CharacterTokens(text) if !self.in_code.get() => {
                self.text.borrow_mut().push_str(&text)
            }
            Token::TagToken(tag) if !INLINE.contains(&&*tag.name) => {
                self.text.borrow_mut().push('\n');
                self.in_code
                    .set(tag.kind == TagKind::StartTag && matches!(&*tag.name, "script" | "style"));
                if self.in_code.get() {
                    return TokenSinkResult::RawData(RawKind::Rawtext);
                }
            }
            _ => {}
        }
        TokenSinkResult::Continue
    }
}
