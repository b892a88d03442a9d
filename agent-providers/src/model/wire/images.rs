//! Which images a model is sent, and where in the history.

use std::borrow::Cow;

use agent_core::message::{Image, Message, UserMessage, paired};
use agent_core::provider::{ProviderError, Request};

use super::error::unsupported;
use super::tools::tool_name;

/// Vendors differ in what they take of a user's images, and these are OpenAI's limits, which are the widest.
const MOST_BYTES_OF_ONE: usize = 20 << 20;
const MOST_BYTES: usize = 50 << 20;
const MOST_IMAGES: usize = 500;

/// What one model, over one protocol, does with images.
pub(super) struct ImageRules {
    pub reads_any: bool,
    pub reads_gif: bool,
    pub results_hold_images: bool,
}

impl ImageRules {
    /// Refuses the user's images in this task if they cannot be sent, as an answer without them would be a wrong one.
    pub fn check(&self, request: Request<'_>, model: &str) -> Result<(), ProviderError> {
        let of_this_task = request.messages.iter().skip(request.earlier);
        let said = of_this_task.filter(|message| matches!(message, Message::User(_)));
        let sizes = Vec::from_iter(said.flat_map(Message::images).map(Image::byte_count));
        let count = sizes.len();
        let total: usize = sizes.iter().sum();
        let objection = match sizes.into_iter().max() {
            Some(_) if !self.reads_any => {
                format!("{model} cannot read images: send none, or use another model")
            }
            Some(bytes) if bytes > MOST_BYTES_OF_ONE => format!(
                "an image of {bytes} bytes is over the limit of {MOST_BYTES_OF_ONE}: scale it down, to {} bytes for \
                 some vendors",
                Image::MAX_BYTES
            ),
            Some(_) if count > MOST_IMAGES || total > MOST_BYTES => format!(
                "{count} images of {total} bytes are over a task's limit of {MOST_IMAGES} images or {MOST_BYTES} \
                 bytes: send fewer or smaller ones"
            ),
            _ => return Ok(()),
        };
        Err(unsupported(objection))
    }

    /// Replaces images that the model cannot read with a note, and moves the others to where the protocol takes them.
    pub fn arrange<'a>(&self, request: Request<'a>) -> Cow<'a, [Message]> {
        let mut messages = Cow::Borrowed(request.messages);
        for index in 0..request.messages.len() {
            if self.must_leave_out(request, index) {
                let why = match self.reads_any {
                    true => "this model cannot read GIF; convert it to PNG",
                    false => "this model cannot read images",
                };
                messages.to_mut()[index].leave_out_images(why, |image| !self.reads(image));
            }
        }
        match messages.iter().any(|message| self.must_move(message)) {
            true => with_images_after_results(paired(messages.into_owned())).into(),
            false => messages,
        }
    }

    /// Whether the message at `index` has an image that gives way to a note.
    pub fn must_leave_out(&self, request: Request<'_>, index: usize) -> bool {
        let message = &request.messages[index];
        let must_stay = index >= request.earlier && matches!(message, Message::User(_));
        !must_stay && message.images().iter().any(|image| !self.reads(image))
    }

    /// Whether `message` has images where the protocol takes none.
    pub fn must_move(&self, message: &Message) -> bool {
        !self.results_hold_images
            && matches!(message, Message::Tool(result) if !result.images().is_empty())
    }

    fn reads(&self, image: &Image) -> bool {
        self.reads_any && (self.reads_gif || image.media_type() != "image/gif")
    }
}

/// Moves the images of a turn's results to one user message after the last of them, as nothing may come between.
fn with_images_after_results(messages: Vec<Message>) -> Vec<Message> {
    let mut moved = Vec::with_capacity(messages.len());
    let mut carrier = UserMessage::default();
    let mut position = 0;
    let mut messages = messages.into_iter().peekable();
    while let Some(message) = messages.next() {
        let Message::Tool(result) = message else {
            position = 0;
            moved.push(message);
            continue;
        };
        position += 1;
        for image in result.images() {
            carrier.images.push(image.clone());
            let number = carrier.images.len();
            let tool = tool_name(result.name());
            let separator = if number == 1 { "" } else { "\n" };
            carrier.text += &format!(
                "{separator}[Image {number} is part of result {position} above, from {tool}]"
            );
        }
        // A changed result is a copy, which has to be escaped again in every request.
        moved.push(Message::Tool(match result.images() {
            [] => result,
            _ => result.with_images(Vec::new()),
        }));
        if !matches!(messages.peek(), Some(Message::Tool(_))) && !carrier.images.is_empty() {
            moved.push(Message::User(std::mem::take(&mut carrier)));
        }
    }
    moved
}
