//! Puts the calls that wait to the user.

use agent_core::Conversation;
use agent_core::tool::Preview;
use agent_core::toolbox::ApprovalRequest;
use agent_tools::permissions::{Permissions, Remembered, Rule};

use crate::input::{Input, Typed};
use crate::screen::Screen;

const NOBODY: &str = "It needs approval, and nobody is here to give it.";

pub struct Approver {
    pub permissions: Permissions,
    pub approves_all: bool,
}

enum Choice {
    Yes,
    Always,
    No(String),
    Interrupt,
}

impl Approver {
    /// Decides each call that waits. Gives `false` if the user interrupts.
    pub async fn decide(
        &self,
        chat: &Conversation,
        input: &mut Input,
        screen: &Screen,
    ) -> examples::Result<bool> {
        let before: Remembered = chat.remembered(Remembered::KEY).await?.unwrap_or_default();
        let mut remembered = before.clone();
        for request in chat.waiting().await? {
            let id = &request.call.id;
            // An "always" for an earlier call of the turn may cover this one.
            let is_settled = self.permissions.settles(&request, &before, &remembered);
            if self.approves_all || is_settled.await {
                chat.approve(id).await?;
                continue;
            }
            show(&request, screen);
            let offer = self.permissions.offer(&request, &remembered).await;
            match ask(&offer, input, screen).await {
                Choice::Yes => chat.approve(id).await?,
                Choice::Always => {
                    remembered.extend(offer);
                    chat.remember(Remembered::KEY, &remembered).await?;
                    chat.approve(id).await?;
                }
                Choice::No(reason) => chat.deny(id, reason).await?,
                Choice::Interrupt => {
                    screen.note("\ncancelled: the call did not run");
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

fn show(request: &ApprovalRequest, screen: &Screen) {
    screen.note(format_args!(
        "{} needs approval: {}",
        request.call.name, request.reason
    ));
    match &request.preview {
        Some(Preview::Diff(diff)) => screen.note(diff),
        Some(preview) => screen.quote(preview.as_str()),
        None => screen.quote(&format!("{:#}", request.call.arguments.to_value())),
    }
}

async fn ask(offer: &[Rule], input: &mut Input, screen: &Screen) -> Choice {
    if !input.has_person {
        screen.note("denied, as the input is no terminal; --yes approves every call");
        return Choice::No(NOBODY.into());
    }
    let rules: Vec<_> = offer.iter().map(Rule::to_string).collect();
    let always = match offer.is_empty() {
        true => String::new(),
        false => format!(", [a]lways ({})", rules.join(", ")),
    };
    loop {
        screen.prompt(&format!(
            "Allow? [y]es, [n]o{always}, or say what to do instead: "
        ));
        let line = match input.next().await {
            Typed::Line(line) => line,
            Typed::Interrupt => return Choice::Interrupt,
            Typed::End => return Choice::No(NOBODY.into()),
        };
        return match line.to_lowercase().as_str() {
            "y" | "yes" => Choice::Yes,
            "a" | "always" => Choice::Always,
            "n" | "no" => Choice::No("The user refused.".into()),
            "" => continue,
            _ => Choice::No(format!("The user refused, and said: {line}")),
        };
    }
}
