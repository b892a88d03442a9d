//! Skills: instructions that are listed in the prompt, and read when a task needs them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;

use agent_core::tool::{Effect, FnTool, Preparation, ToolContext, ToolError};
use agent_jail::fs::{Entry, FileKind, Jail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::{self, MAX_BYTES, Skipped};
use super::front_matter::FrontMatter;
use super::reach;
use crate::arguments::normalize;
use crate::coding::line::one_line;
use crate::files::blocking;

pub(in crate::coding) const TOOL_NAME: &str = "read_skill";
const FOLDER: &str = ".agents/skills";
const MAX_NAME_CHARS: usize = 128;
const MAX_DESCRIPTION_CHARS: usize = 4096;

/// Gives a file's text as [`document::read`] does.
type Reader<'a> = dyn Fn(&Path) -> Result<Option<String>, Skipped> + 'a;

/// What the prompt says of one `SKILL.md`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skill {
    /// Its `name`, or else its folder's.
    pub name: String,
    /// When to use it, as one line.
    pub description: String,
    /// Its file, from the workspace's root.
    pub path: PathBuf,
}

impl Skill {
    /// `None` for a stray file among the folders.
    fn read(read: &Reader<'_>, folder: &Entry) -> Result<Option<Self>, Skipped> {
        let path = Path::new(FOLDER).join(folder.name()).join("SKILL.md");
        let folder_name = folder.name().to_string_lossy();
        match read(&path)? {
            Some(text) => match Self::parse(&text, &folder_name, &path) {
                Ok(skill) => Ok(Some(skill)),
                Err(reason) => Err(Skipped::new(&path, reason)),
            },
            None if folder.kind() == FileKind::File || folder_name.starts_with('.') => Ok(None),
            None => Err(Skipped::new(
                &path,
                "there is no such file; a skill's folder needs one of exactly that name",
            )),
        }
    }

    fn parse(text: &str, folder_name: &str, path: &Path) -> Result<Self, String> {
        let (matter, _) = FrontMatter::split(text)?;
        let name = matter.text("name")?;
        let name = name.unwrap_or_else(|| one_line(folder_name));
        let description = matter.text("description")?;
        let description =
            description.ok_or("it has no description; add one that says when to use the skill")?;
        if name.chars().count() > MAX_NAME_CHARS
            || description.chars().count() > MAX_DESCRIPTION_CHARS
        {
            return Err(format!(
                "a name may have {MAX_NAME_CHARS} characters and a description {MAX_DESCRIPTION_CHARS}; move the rest \
                 to the body"
            ));
        }
        Ok(Self {
            name,
            description,
            path: path.into(),
        })
    }

    pub(super) fn listing(&self) -> String {
        format!("- {}: {}\n", self.name, self.description)
    }

    /// The body as it is now.
    fn body(&self, jail: &Jail) -> Result<String, Skipped> {
        let skipped = |reason: String| Skipped::new(&self.path, reason);
        let text = document::read(jail, &self.path)?;
        let text = text.ok_or_else(|| skipped("it has been removed".into()))?;
        let (_, body) = FrontMatter::split(&text).map_err(skipped)?;
        Ok(document::framed(&self.path, body))
    }
}

/// The workspace's skills, by name. Those that cannot be used are added to `skipped`.
pub(super) fn find(jail: &Jail, read: &Reader<'_>, skipped: &mut Vec<Skipped>) -> Vec<Skill> {
    let folders = match jail.entry(FOLDER).and_then(|folder| folder.read_dir()) {
        Ok(listing) => listing.entries,
        Err(error) if document::is_absent(&error) => Vec::new(),
        Err(error) => {
            skipped.push(Skipped::new(FOLDER.as_ref(), error));
            Vec::new()
        }
    };
    let mut skills = BTreeMap::<String, Skill>::new();
    let mut room = MAX_BYTES;
    for found in folders
        .iter()
        .filter_map(|folder| Skill::read(read, folder).transpose())
    {
        let skill = match found {
            Ok(skill) => skill,
            Err(broken) => {
                skipped.push(broken);
                continue;
            }
        };
        let key = skill.name.to_lowercase();
        if let Some(first) = skills.get(&key) {
            let reason = format!("{:?} has the same name; rename one", first.path);
            skipped.push(Skipped::new(&skill.path, reason));
        } else if let Some(left) = room.checked_sub(skill.listing().len()) {
            room = left;
            skills.insert(key, skill);
        } else {
            let reason = format!(
                "the list of skills is full at {} KiB; shorten the descriptions",
                MAX_BYTES >> 10
            );
            skipped.push(Skipped::new(&skill.path, reason));
        }
    }
    skills.into_values().collect()
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    #[serde(alias = "skill", alias = "skill_name")]
    name: String,
}

pub(super) fn tool(jail: &Jail, skills: &Arc<[Skill]>) -> FnTool {
    let description = "Gives the instructions of a listed skill. Paths in them are relative to the skill's folder.";
    FnTool::new(TOOL_NAME, description, stage(jail, skills, read))
        .with_normalizer(normalize)
        .with_prepare(stage(jail, skills, prepare))
        .read_only()
        .closed_world()
}

type Work<T> = Pin<Box<dyn Future<Output = Result<T, ToolError>> + Send>>;

/// A stage of the call, which does `job` on the named skill off the runtime.
fn stage<T: Send + 'static>(
    jail: &Jail,
    skills: &Arc<[Skill]>,
    job: fn(&Jail, Skill) -> Result<T, ToolError>,
) -> impl Fn(Arguments, ToolContext) -> Work<T> + use<T> {
    let jail = jail.clone();
    let skills = skills.clone();
    move |arguments, _| {
        let jail = jail.clone();
        let skill = named(&skills, &arguments.name);
        Box::pin(blocking(move || job(&jail, skill?)))
    }
}

fn prepare(jail: &Jail, skill: Skill) -> Result<Preparation, ToolError> {
    let effect = Effect::Read(reach::resolved(jail, &skill.path));
    Ok(Preparation::of(&Arguments { name: skill.name })?.with_effects([effect]))
}

fn read(jail: &Jail, skill: Skill) -> Result<String, ToolError> {
    let body = skill.body(jail);
    body.map_err(|skipped| ToolError::new("broken_skill", skipped.to_string()))
}

fn named(skills: &[Skill], name: &str) -> Result<Skill, ToolError> {
    let wanted = name.trim().to_lowercase();
    let skill = skills
        .iter()
        .find(|skill| skill.name.to_lowercase() == wanted);
    skill.cloned().ok_or_else(|| {
        let names: Vec<_> = skills.iter().map(|skill| skill.name.as_str()).collect();
        let text = format!("No skill has that name. There are: {}.", names.join(", "));
        ToolError::new("not_found", text)
    })
}
