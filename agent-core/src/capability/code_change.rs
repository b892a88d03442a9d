//! A change to code, checked by the host's tests.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::{Access, Capability, Rejection, Site, Work, require_relative};

/// A change to the code in the workspace. It is done when there is a diff and the host's tests pass.
///
/// ```
/// use agent_core::capability::CodeChange;
///
/// let task = CodeChange::new("Make `parse` accept a trailing comma.")
///     .with_test("/usr/bin/make", ["check"])
///     .with_protected("Makefile")
///     .with_untracked("build");
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CodeChange {
    task: String,
    tests: Vec<(PathBuf, Vec<OsString>)>,
    access: Access,
}

impl CodeChange {
    /// The name in manifests.
    pub const NAME: &str = "code_change";

    /// A task that any change at all completes, until it is given a test.
    pub fn new(task: impl Into<String>) -> Self {
        Self {
            task: task.into(),
            tests: Vec::new(),
            access: Access::write(),
        }
    }

    /// Adds a command that must succeed afterwards. `program` is an absolute path.
    #[must_use]
    pub fn with_test(
        mut self,
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item: Into<OsString>>,
    ) -> Self {
        self.tests
            .push((program.into(), args.into_iter().map(Into::into).collect()));
        self
    }

    /// Rejects work that changes this file or folder, and makes it read-only to every program, tests included.
    ///
    /// Protect the tests and whatever starts them, or rewriting them will pass.
    #[must_use]
    pub fn with_protected(self, path: impl AsRef<Path>) -> Self {
        Self {
            access: self.access.with_read_only_path(path),
            ..self
        }
    }

    /// Leaves a path, such as a build folder, out of the diff.
    #[must_use]
    pub fn with_untracked(self, path: impl AsRef<Path>) -> Self {
        Self {
            access: self.access.with_untracked(path),
            ..self
        }
    }
}

#[async_trait]
impl Capability for CodeChange {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn access(&self) -> Access {
        self.access.clone()
    }

    fn prompt(&self) -> String {
        let mut prompt = format!(
            "{}\n\nMake the change in the working directory, and do not commit it.",
            self.task
        );
        for (program, args) in &self.tests {
            prompt += &format!(
                "\nThis must succeed afterwards: {program:?} with the arguments {args:?}."
            );
        }
        for path in self.access.read_only_paths() {
            prompt += &format!("\nDo not change {path:?}.");
        }
        prompt
    }

    async fn prepare(&self, site: &dyn Site) -> Result<(), Rejection> {
        if self.task.trim().is_empty() {
            return Err(Rejection::new("the task is empty; say what to change"));
        }
        if let Some((program, _)) = self
            .tests
            .iter()
            .find(|(program, _)| !program.is_absolute())
        {
            return Err(Rejection(format!(
                "name the test program {program:?} by its absolute path"
            )));
        }
        for path in self.access.read_only_paths() {
            require_relative(path)?;
            if !self.access.tracks(path) {
                return Err(Rejection(format!(
                    "{path:?} is untracked, so it cannot be protected"
                )));
            }
            require_no_link(path, site).await?;
        }
        Ok(())
    }

    async fn check(&self, work: &Work, site: &dyn Site) -> Result<(), Rejection> {
        if work.changes.is_empty() {
            return Err(Rejection::new("no file was changed"));
        }
        for path in self.access.read_only_paths() {
            // A changed parent counts too: one of its folders was replaced, as by a link.
            let mut changed = work.changes.iter().map(|change| &change.path);
            if let Some(path) = changed.find(|it| it.starts_with(path) || path.starts_with(it)) {
                return Err(Rejection(format!("{path:?} is protected, and was changed")));
            }
        }
        for (program, args) in &self.tests {
            if let Some(failure) = site.run(program, args).await?.failure() {
                return Err(Rejection(format!(
                    "the test {} {failure}",
                    program.display()
                )));
            }
        }
        Ok(())
    }
}

/// Refuses a path through a link. Changes are listed under their real paths, so none would match it.
async fn require_no_link(path: &Path, site: &dyn Site) -> Result<(), Rejection> {
    for step in path.ancestors().filter(|step| step.file_name().is_some()) {
        if let Some(real) = site.resolve(step).await.ok().filter(|real| real != step) {
            return Err(Rejection(format!(
                "{step:?} passes through a link; protect {real:?} instead"
            )));
        }
    }
    Ok(())
}
