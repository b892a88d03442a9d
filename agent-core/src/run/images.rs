//! Keeps images from making a request that a server refuses, and from doing so twice.
//!
//! The images that the user gave in this task are never left out here, since an answer without them would be a wrong
//! one.

use super::Run;
use super::history::{self, History};
use super::window::RequestPlan;
use crate::message::{Image, Message};
use crate::provider::{ErrorKind, ProviderError};

/// Past 20 images Claude takes only small ones, and Gemini and Bedrock take 20 MB in a request, in base64.
const IN_A_REQUEST: Quota = Quota {
    images: 20,
    bytes: 3 * Image::MAX_BYTES,
};
const CONTENT_TOO_LARGE: u16 = 413;
/// Local servers answer this to an image that their model cannot read.
const INTERNAL_ERROR: u16 = 500;
const DISPLACED: &str = "newer images took its place";
const TOO_MANY: &str = "too many images came at once; ask for fewer or smaller ones in a turn";
const REFUSED: &str = "the server refused a request with images. This model may read none, or one was damaged, or \
    they were too many";

/// How many more images, and bytes of them, a request can take.
#[derive(Clone, Copy)]
struct Quota {
    images: usize,
    bytes: usize,
}

impl Quota {
    /// Makes room for `image`, if there is any.
    fn take(&mut self, image: &Image) -> bool {
        let fits = self.images > 0 && image.byte_count() <= self.bytes;
        if fits {
            self.images -= 1;
            self.bytes -= image.byte_count();
        }
        fits
    }

    fn halved(self) -> Self {
        Self {
            images: self.images / 2,
            bytes: self.bytes / 2,
        }
    }
}

/// Where a message's images come from. Those listed first are kept longest.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    ThisTask,
    NewestResult,
    EarlierTask,
    OldResult,
}

impl Run {
    /// Leaves out images until one request can hold the rest.
    pub(super) fn fit_images(&mut self) {
        let mut left = IN_A_REQUEST;
        let mut images = self.history.iter().flat_map(Message::images);
        if images.all(|image| left.take(image)) {
            return;
        }
        let owners = self.image_owners();
        let owned_by = |owner| {
            let messages = self.history.iter().enumerate().zip(&owners);
            messages.filter_map(move |(message, &of)| (of == owner).then_some(message))
        };
        let mut left = IN_A_REQUEST;
        for image in owned_by(Owner::ThisTask).flat_map(|(_, message)| message.images()) {
            left.images = left.images.saturating_sub(1);
            left.bytes = left.bytes.saturating_sub(image.byte_count());
        }
        // However many the task has, a tool can still show one.
        left.images = left.images.max(1);
        left.bytes = left.bytes.max(Image::MAX_BYTES);

        let mut kept = vec![usize::MAX; owners.len()];
        let mut keep = |(index, message): (usize, &Message), left: &mut Quota| {
            let images = message.images().iter();
            kept[index] = images.take_while(|image| left.take(image)).count();
        };
        owned_by(Owner::NewestResult).for_each(|message| keep(message, &mut left));
        // Every rewrite costs the server's prompt cache, so this one makes room for several turns.
        let mut left = left.halved();
        for owner in [Owner::EarlierTask, Owner::OldResult] {
            let newest_first = owned_by(owner).rev();
            newest_first.for_each(|message| keep(message, &mut left));
        }
        edit_by_index(&mut self.history, |index, message| match owners[index] {
            Owner::NewestResult => message.keep_images(kept[index], TOO_MANY),
            _ => message.keep_images(kept[index], DISPLACED),
        });
    }

    /// The error to go on with, or `None` if the request is to be tried again without images.
    ///
    /// Servers refuse an image in too many ways to list, so a retry without images is what shows whether they were the
    /// cause.
    pub(super) fn unless_due_to_images(
        &mut self,
        plan: RequestPlan,
        error: ProviderError,
    ) -> Option<ProviderError> {
        match (self.progress.context.image_trial.take(), error.kind) {
            (Some(first), ErrorKind::Permanent) => Some(first),
            (Some(_), ErrorKind::ContextOverflow) => {
                self.leave_out_refused_images();
                Some(error)
            }
            (None, _) if self.suspects_images(plan, &error) => {
                self.progress.context.image_trial = Some(error);
                None
            }
            _ => Some(error),
        }
    }

    fn suspects_images(&self, plan: RequestPlan, error: &ProviderError) -> bool {
        let owners = self.history.iter().zip(self.image_owners());
        let mut suspects = owners.filter_map(|(message, owner)| {
            (owner != Owner::ThisTask && !message.images().is_empty()).then_some(owner)
        });
        let has_suspect = match (error.kind, error.status) {
            (ErrorKind::Permanent, _) | (ErrorKind::ContextOverflow, Some(CONTENT_TOO_LARGE)) => {
                suspects.next().is_some()
            }
            // A 500 is usually an outage, so it casts doubt only on images that this model has not yet accepted.
            (ErrorKind::Retryable, Some(INTERNAL_ERROR)) => suspects.any(|owner| {
                owner == Owner::NewestResult
                    || history::last_turn_index(&self.history) <= self.progress.task
            }),
            _ => false,
        };
        has_suspect
            && plan.summarises.is_none()
            && self.progress.context.trial.is_none()
            && self.progress.turns < self.setup.limits.max_turns
    }

    /// What a trial without images sends. The history stays whole until that has passed.
    pub(super) fn history_without_images(&self) -> Vec<Message> {
        let mut history = self.history.clone();
        leave_out_refused(&mut history, &self.image_owners());
        history.into_messages()
    }

    /// Makes the history what a trial without images sent.
    pub(super) fn leave_out_refused_images(&mut self) {
        let owners = self.image_owners();
        leave_out_refused(&mut self.history, &owners);
    }

    fn image_owners(&self) -> Vec<Owner> {
        let newest = history::last_turn_index(&self.history);
        let owner = |(index, message): (usize, &Message)| match message {
            Message::Tool(_) if index > newest => Owner::NewestResult,
            Message::Tool(_) => Owner::OldResult,
            _ if index < self.progress.task => Owner::EarlierTask,
            _ => Owner::ThisTask,
        };
        self.history.iter().enumerate().map(owner).collect()
    }
}

fn leave_out_refused(history: &mut History, owners: &[Owner]) {
    edit_by_index(history, |index, message| {
        owners[index] != Owner::ThisTask && message.keep_images(0, REFUSED)
    });
}

/// Lets `edit` change each message that has images. It must return whether it did.
pub(super) fn edit_by_index(
    history: &mut History,
    mut edit: impl FnMut(usize, &mut Message) -> bool,
) {
    let mut indices = 0..;
    history.edit_each(|message| {
        let index = indices.next().unwrap_or_default();
        !message.images().is_empty() && edit(index, message)
    });
}
