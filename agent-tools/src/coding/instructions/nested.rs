//! Adds a folder's `AGENTS.md` to the result of the first call that works there.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Mutex;

use agent_core::async_trait;
use agent_core::store::BlobId;
use agent_core::tool::{Effect, ToolContext, ToolError, ToolOutput};
use agent_core::toolbox::{Policy, Proposal};
use agent_jail::fs::Jail;

use super::document::{self, MAX_BYTES};
use super::{FILE_NAME, reach};
use crate::files::blocking;
use crate::lock::lock;

const HEADING: &str = "[Not part of the result: instructions for work in this folder, which outrank those of outer ones]";

pub(super) struct Nested(pub Jail);

#[async_trait]
impl Policy for Nested {
    async fn amend(&self, call: &Proposal<'_>, result: &mut Result<ToolOutput, ToolError>) {
        if call.preparation.effects.is_empty() {
            return;
        }
        let jail = self.0.clone();
        let effects = call.preparation.effects.clone();
        let cx = call.context.clone();
        let news = blocking(move || news(&jail, &effects, &cx)).await;
        let (Ok(output) | Err(ToolError { output, .. })) = result;
        output.text += &news;
    }
}

/// The instructions for these effects that the model cannot see. What does not fit comes with the next call.
fn news(jail: &Jail, effects: &[Effect], cx: &ToolContext) -> String {
    let mut news = String::new();
    for folder in reach::folders(jail, effects) {
        let path = folder.join(FILE_NAME);
        let reading = Effect::Read(reach::resolved(jail, &path));
        if effects.iter().any(|effect| is_on(effect, &path)) || !cx.permits(&reading) {
            continue;
        }
        let document = document::read(jail, &path);
        let text = match &document {
            Ok(Some(text)) if !text.is_empty() => {
                format!("{HEADING}\n{}", document::framed(&path, text))
            }
            Ok(_) => continue,
            Err(skipped) => format!("[{skipped}]"),
        };
        // A file that has changed is news again.
        let subject = format!("{FILE_NAME}:{}", BlobId::of(text.as_bytes()));
        if cx.is_shown(&subject) {
            continue;
        }
        if !news.is_empty() && news.len() + text.len() > MAX_BYTES {
            break;
        }
        if cx.shared::<Claims>().take(cx, &subject) {
            if let Err(skipped) = document {
                tracing::warn!("{skipped}");
            }
            // In a run whose state is full, the text merely comes again.
            _ = cx.mark_shown(&subject);
            news.extend(["\n\n", &text]);
        }
    }
    news
}

/// A call on the file itself already shows it.
fn is_on(effect: &Effect, file: &Path) -> bool {
    matches!(effect, Effect::Read(path) | Effect::Write(path) if Path::new(path) == file)
}

/// What the latest calls have shown. Calls that run side by side cannot see each other's marks.
#[derive(Default)]
struct Claims(Mutex<VecDeque<Claim>>);

#[derive(PartialEq)]
struct Claim {
    run_id: Option<String>,
    turns_left: Option<u32>,
    subject: String,
}

impl Claims {
    const REMEMBERED: usize = 256;

    /// Whether this call is the first of its turn to ask for `subject`.
    fn take(&self, cx: &ToolContext, subject: &str) -> bool {
        let claim = Claim {
            run_id: cx.run_id().map(Into::into),
            turns_left: cx.budget().turns,
            subject: subject.into(),
        };
        let mut claims = lock(&self.0);
        let is_first = !claims.contains(&claim);
        if is_first {
            claims.push_front(claim);
            claims.truncate(Self::REMEMBERED);
        }
        is_first
    }
}
