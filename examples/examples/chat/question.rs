//! Brings the model's questions to the one place that reads the input.

use agent_core::tool::FnTool;
use agent_tools::coding::{Question, ask_user};
use tokio::sync::{mpsc, oneshot};

use crate::screen::Screen;

/// A question that waits. Dropping it tells the model that there is no answer.
pub struct Asked {
    question: Question,
    answer: oneshot::Sender<String>,
}

pub type Questions = mpsc::UnboundedReceiver<Asked>;

/// The tool `ask_user`, and what it is asked.
pub fn channel() -> (FnTool, Questions) {
    let (sender, questions) = mpsc::unbounded_channel();
    let tool = ask_user(move |question| {
        let (answer, answered) = oneshot::channel();
        _ = sender.send(Asked { question, answer });
        async { answered.await.ok() }
    });
    (tool, questions)
}

impl Asked {
    pub fn show(&self, screen: &Screen) {
        screen.quote(&self.question.text);
        for (number, option) in (1..).zip(&self.question.options) {
            screen.quote(&format!("{number}. {option}"));
        }
    }

    /// A number stands for its option.
    pub fn answer(self, line: String) {
        let mut options = (1..).zip(self.question.options);
        let chosen = options.find(|(number, _)| line.parse() == Ok(*number));
        _ = self.answer.send(chosen.map_or(line, |(_, option)| option));
    }
}
