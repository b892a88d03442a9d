//! The two sub-agents of the preset.

use std::sync::Arc;

use agent_core::{Limits, Provider, SubAgent};

use super::{ask, todos};

const EXPLORE: &str = "explore";
const DELEGATE: &str = "delegate";
pub(super) const NAMES: [&str; 2] = [EXPLORE, DELEGATE];

const ROLE: &str = "\n\nAnother agent gave you this task, and reads only your last reply. Put all that it needs there, \
    with paths.";

pub(super) fn both(model: &Arc<dyn Provider>, system: &str, limits: &Limits) -> [SubAgent; 2] {
    let new = |name, description| {
        SubAgent::new(name, description, model.clone())
            .with_system(format!("{system}{ROLE}"))
            .with_limits(limits.clone())
            // Only the parent speaks to the user.
            .with_tool_filter(|tool| ![ask::NAME, todos::NAME].contains(&tool.name.as_str()))
    };
    let explore = new(
        EXPLORE,
        "Has a sub-agent that can only read answer a question about the project. Use it when that takes many reads. \
         Several can run at once. It sees nothing of this conversation.",
    );
    let delegate = new(
        DELEGATE,
        "Has a sub-agent with your tools do one large, separate piece of work. It sees nothing of this conversation, \
         so say all that it needs.",
    );
    [explore.read_only(), delegate]
}
