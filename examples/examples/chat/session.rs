//! Does what each line says, and listens to the user while the agent works.

use std::collections::VecDeque;

use agent_core::conversation::TaskExecution;
use agent_core::{CancellationToken, Conversation, Outcome, Status};

use crate::approval::Approver;
use crate::input::{Input, Typed};
use crate::question::{Asked, Questions};
use crate::screen::Screen;

enum Order {
    Say(String),
    Undo,
    Redo,
    Compact,
    Cost,
}

impl Order {
    fn parse(line: String) -> Option<Self> {
        Some(match line.as_str() {
            "" => return None,
            "/undo" => Self::Undo,
            "/redo" => Self::Redo,
            "/compact" => Self::Compact,
            "/cost" => Self::Cost,
            _ => Self::Say(line),
        })
    }
}

pub struct Session {
    chat: Conversation,
    approver: Approver,
    questions: Questions,
    input: Input,
    screen: Screen,
    /// What was typed during a task and must wait for its end.
    deferred: VecDeque<Order>,
}

impl Session {
    pub fn new(
        chat: Conversation,
        approver: Approver,
        questions: Questions,
        input: Input,
        screen: Screen,
    ) -> Self {
        Self {
            chat,
            approver,
            questions,
            input,
            screen,
            deferred: VecDeque::new(),
        }
    }

    pub async fn run(mut self) -> examples::Result<()> {
        if let Some(files) = self.chat.finish_rewind().await? {
            self.screen.note(format_args!(
                "Finished an undo that was cut short.\n{files}"
            ));
        }
        if self.chat.has_work() || !self.chat.waiting().await?.is_empty() {
            self.screen
                .note("The last task was cut short. Say how to go on, or /undo it.");
        }
        let ended = self.obey_all().await;
        if !self.chat.tasks().is_empty()
            && let Err(error) = self.chat.save_checkpoint().await
        {
            self.screen.note(format_args!("error: {error}"));
        }
        ended
    }

    async fn obey_all(&mut self) -> examples::Result<()> {
        while let Some(order) = self.next_order().await? {
            if let Err(error) = self.obey(order).await {
                self.screen.note(format_args!("error: {error}"));
            }
        }
        Ok(())
    }

    async fn next_order(&mut self) -> examples::Result<Option<Order>> {
        while self.deferred.is_empty() {
            if self.input.has_person {
                self.screen.prompt("> ");
            }
            match self.input.next().await {
                Typed::Line(line) => self.deferred.extend(Order::parse(line)),
                Typed::Interrupt if self.input.has_person => self.screen.note("\nCtrl-D leaves."),
                Typed::Interrupt => return Err("interrupted".into()),
                Typed::End => return Ok(None),
            }
        }
        Ok(self.deferred.pop_front())
    }

    async fn obey(&mut self, order: Order) -> examples::Result<()> {
        match order {
            Order::Say(text) => self.task(text).await?,
            Order::Undo => {
                let task = self.chat.tasks().pop().ok_or("there is no task to undo")?;
                let files = self.chat.rewind(task.id).await?;
                self.screen
                    .result(format_args!("Undid the last task.\n{files}"));
            }
            Order::Redo => {
                let files = self.chat.undo_rewind().await?;
                self.screen
                    .result(format_args!("Took back the undo.\n{files}"));
            }
            Order::Compact => {
                if self.attend(self.chat.compact("")).await?.status.is_ok() {
                    self.screen.result("Compacted.");
                }
            }
            Order::Cost => {
                let cost = self.chat.cost().await?;
                let dollars = examples::cost(cost.usd, !cost.is_incomplete);
                self.screen.result(format_args!(
                    "{dollars}, {} tokens",
                    cost.usage.total_tokens()
                ));
            }
        }
        Ok(())
    }

    /// Goes on past approvals, and with a line that came too late to steer.
    async fn task(&mut self, text: String) -> examples::Result<()> {
        let chat = self.chat.clone();
        let mut outcome = self.attend(chat.send(text)).await?;
        loop {
            let goes_on = match outcome.status {
                Status::Ok => chat.has_work(),
                Status::Suspended => {
                    self.approver
                        .decide(&chat, &mut self.input, &self.screen)
                        .await?
                }
                _ => false,
            };
            if !goes_on {
                break;
            }
            outcome = self.attend(chat.resume()).await?;
        }
        for message in chat.withdraw().await? {
            self.screen.note(format_args!("not sent: {}", message.text));
        }
        Ok(())
    }

    /// Shows `work` as it goes, and listens meanwhile.
    async fn attend(&mut self, work: TaskExecution<'_>) -> examples::Result<Outcome> {
        let screen = self.screen.clone();
        let work = work.on_update(move |update| screen.update(update));
        let interrupt = CancellationToken::new();
        let ended = CancellationToken::new();
        let work = async {
            let _on_end = ended.drop_guard_ref();
            work.cancel_on(interrupt.clone()).await
        };
        let (outcome, ()) = tokio::join!(work, self.listen(&interrupt, &ended));
        let outcome = outcome?;
        if let Some(failure) = &outcome.audit_failure {
            self.screen.note(format_args!("warning: {failure}"));
        }
        if !matches!(outcome.status, Status::Ok | Status::Suspended) {
            self.screen.note(format_args!(
                "{}: {}",
                outcome.status.name(),
                outcome.status
            ));
        }
        Ok(outcome)
    }

    async fn listen(&mut self, interrupt: &CancellationToken, ended: &CancellationToken) {
        let mut waiting: Option<Asked> = None;
        loop {
            tokio::select! {
                biased;
                Some(asked) = self.questions.recv() => {
                    asked.show(&self.screen);
                    if self.input.has_person {
                        self.screen.prompt("Your answer: ");
                        waiting = Some(asked);
                    }
                }
                () = ended.cancelled() => return,
                typed = self.input.meanwhile() => match (typed, waiting.take()) {
                    (Typed::Line(line), Some(asked)) => asked.answer(line),
                    (Typed::Line(line), None) => self.steer(line).await,
                    (Typed::Interrupt, _) => {
                        self.deferred.clear();
                        interrupt.cancel();
                    }
                    (Typed::End, _) => {}
                },
            }
        }
    }

    async fn steer(&mut self, line: String) {
        match Order::parse(line) {
            Some(Order::Say(text)) if self.deferred.is_empty() => match self.chat.steer(text).await
            {
                Ok(()) => self
                    .screen
                    .note("[the model reads that before its next turn]"),
                Err(error) => self.screen.note(format_args!("error: {error}")),
            },
            order => self.deferred.extend(order),
        }
    }
}
