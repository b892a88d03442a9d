//! What a workspace has to say to an agent: its `AGENTS.md` files and its skills.

mod document;
mod front_matter;
mod nested;
mod reach;
mod skills;

use std::path::Path;
use std::sync::Arc;

use agent_core::tool::FnTool;
use agent_core::toolbox::Policy;
use agent_jail::fs::Jail;

pub use document::Skipped;
pub use skills::Skill;
pub(super) use skills::TOOL_NAME as SKILL_TOOL;

const FILE_NAME: &str = "AGENTS.md";

/// A workspace's `AGENTS.md` files and the skills in its `.agents/skills/*/SKILL.md`, all read through the jail.
///
/// An agent needs three things of it: the [`prompt`](Self::prompt), the [`skill_tool`](Self::skill_tool) and the
/// [`nested`](Self::nested) policy.
#[derive(Debug, Clone)]
pub struct Instructions {
    jail: Jail,
    root: Option<String>,
    skills: Arc<[Skill]>,
    skipped: Vec<Skipped>,
}

impl Instructions {
    /// Reads the root's `AGENTS.md`, and each skill's name and description. This blocks.
    pub fn read(jail: &Jail) -> Self {
        Self::read_unless(jail, |_| false)
    }

    /// The same, passing over each file that `is_hidden`, which is asked with links resolved.
    pub(super) fn read_unless(jail: &Jail, is_hidden: impl Fn(String) -> bool) -> Self {
        let read = |path: &Path| match document::read(jail, path)? {
            Some(_) if is_hidden(reach::resolved(jail, path)) => {
                Err(Skipped::new(path, "a permission rule restricts reading it"))
            }
            text => Ok(text),
        };
        let mut skipped = Vec::new();
        let root = read(FILE_NAME.as_ref()).unwrap_or_else(|broken| {
            skipped.push(broken);
            None
        });
        Self {
            jail: jail.clone(),
            root: root.filter(|text| !text.is_empty()),
            skills: skills::find(jail, &read, &mut skipped).into(),
            skipped,
        }
    }

    /// The skills, by name.
    pub fn skills(&self) -> &[Skill] {
        &self.skills
    }

    /// The files that were broken or too large. A nested `AGENTS.md` is named only once work reaches it, in the call's
    /// result and in a `tracing` warning.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// What to append to the system prompt. The same files give the same text.
    pub fn prompt(&self) -> String {
        let mut prompt = String::new();
        if !self.skills.is_empty() {
            prompt += "\n\nWhen a task fits one of these skills, call read_skill first.\n";
            prompt.extend(self.skills.iter().map(Skill::listing));
            prompt.pop();
        }
        if let Some(text) = &self.root {
            prompt += "\n\nFollow the project's instructions, unless the user says otherwise.\n";
            prompt += &document::framed(Path::new(FILE_NAME), text);
        }
        prompt
    }

    /// The tool `read_skill`, which gives a skill's body, if there are any skills.
    pub fn skill_tool(&self) -> Option<FnTool> {
        (!self.skills.is_empty()).then(|| skills::tool(&self.jail, &self.skills))
    }

    /// A policy that adds a folder's `AGENTS.md` to the result of the first call that works there, and adds it again
    /// once it has changed or compaction has cut it. Put it after any policy that replaces results.
    pub fn nested(&self) -> impl Policy + use<> {
        nested::Nested(self.jail.clone())
    }
}
