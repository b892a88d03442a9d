//! The model's task list.

use std::fmt;

use agent_core::message::JsonObject;
use agent_core::tool::{FnTool, Preparation, ToolContext, ToolError, ToolSpec, ToolState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::line::one_line;

pub(super) const NAME: &str = "write_todos";
const DESCRIPTION: &str = "Replaces your task list, which the user sees. For work of several steps, list them first \
    and update the list as you go. Without `todos`, it shows the list.";
const STATE_KEY: &str = "todos";
const MAX_ITEMS: usize = 200;
const MAX_ITEM_CHARS: usize = 1000;

/// The model's plan, which is stored with the run. It displays as a checklist.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TodoList {
    /// The steps, in the model's order.
    pub items: Vec<Todo>,
}

/// One step of a [`TodoList`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "")]
#[non_exhaustive]
pub struct Todo {
    /// The step, in one line.
    #[serde(
        alias = "text",
        alias = "step",
        alias = "task",
        alias = "title",
        alias = "description"
    )]
    pub content: String,
    /// How far it has come.
    #[serde(default)]
    #[schemars(extend("enum" = ["pending", "in_progress", "completed"]), with = "String")]
    pub status: TodoStatus,
}

/// How far a [`Todo`] has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TodoStatus {
    /// Not begun.
    #[default]
    #[serde(alias = "todo", alias = "not_started")]
    Pending,
    /// Being worked on.
    #[serde(alias = "in-progress", alias = "in progress", alias = "active")]
    InProgress,
    /// Done.
    #[serde(alias = "done", alias = "complete")]
    Completed,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    /// The whole list.
    #[serde(alias = "tasks", alias = "items", alias = "plan", alias = "steps")]
    todos: Option<Vec<Todo>>,
}

impl TodoList {
    /// The list that `state` holds, which is empty until the model writes one.
    pub fn of(state: &ToolState) -> Self {
        state.get(STATE_KEY).unwrap_or_default()
    }

    fn checked(mut items: Vec<Todo>) -> Result<Self, ToolError> {
        let fits =
            |item: &Todo| (1..=MAX_ITEM_CHARS).contains(&item.content.trim().chars().count());
        if items.len() > MAX_ITEMS || !items.iter().all(fits) {
            return Err(ToolError::invalid_arguments(format!(
                "The list may have {MAX_ITEMS} items of 1 to {MAX_ITEM_CHARS} characters each. It was not changed."
            )));
        }
        for item in &mut items {
            item.content = one_line(&item.content);
        }
        Ok(Self { items })
    }
}

impl fmt::Display for TodoList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.items.is_empty() {
            return writeln!(f, "The task list is empty.");
        }
        self.items.iter().try_for_each(|item| {
            let mark = match item.status {
                TodoStatus::Pending => ' ',
                TodoStatus::InProgress => '>',
                TodoStatus::Completed => 'x',
            };
            writeln!(f, "[{mark}] {}", item.content)
        })
    }
}

/// The tool `write_todos`, with which the model keeps a [`TodoList`].
///
/// Each new list goes to `on_change`, which must not block, and is reported as the call's progress.
pub fn write_todos(on_change: impl Fn(&TodoList) + Send + Sync + 'static) -> FnTool {
    let write = move |arguments: Arguments, cx: &ToolContext| {
        let Some(items) = arguments.todos else {
            return Ok(TodoList::of(cx.state()).to_string());
        };
        let list = TodoList::checked(items)?;
        cx.state().set(STATE_KEY, &list)?;
        on_change(&list);
        let checklist = list.to_string();
        cx.progress().report(&checklist);
        Ok(checklist)
    };
    let call = move |arguments, cx| std::future::ready(write(arguments, &cx));
    FnTool::new(NAME, DESCRIPTION, call)
        .with_normalizer(drop_extras)
        .with_prepare(|arguments: Arguments, _| std::future::ready(Preparation::of(&arguments)))
        .read_only()
        .closed_world()
}

/// Drops what other agents' lists have and this one has no use for.
fn drop_extras(arguments: &mut JsonObject, _: &ToolSpec) -> Result<(), ToolError> {
    arguments.shift_remove("explanation");
    let lists = arguments.values_mut().filter_map(|it| it.as_array_mut());
    for item in lists.flatten().filter_map(|it| it.as_object_mut()) {
        item.retain(|key, _| !matches!(key.as_str(), "id" | "priority" | "activeForm"));
    }
    Ok(())
}
