use std::fmt;

/// One thing that a provider must get right.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Check {
    /// Asking for its readiness does not panic, and whatever is missing is named.
    Readiness,
    /// It accepts a plain task of a capability that it declares.
    Acceptance,
    /// It asks for nothing beyond its manifest.
    Ceiling,
    /// It finishes in time when all goes well.
    Completion,
    /// It gives an answer, and each tool call has exactly one result.
    Events,
    /// The task's text is never given as an option, or as part of a script.
    TaskStaysText,
    /// Output that lacks its last line is a failure.
    Truncation,
    /// Output that is only noise is a failure, and no cause to panic.
    Noise,
    /// Lines of unknown types amid good output do no harm.
    UnknownLines,
    /// A program that exits with an error is a failure, whatever it printed.
    ExitStatus,
}

impl Check {
    /// Every check, in the order of the results.
    pub const ALL: &[Self] = &[
        Self::Readiness,
        Self::Acceptance,
        Self::Ceiling,
        Self::Completion,
        Self::Events,
        Self::TaskStaysText,
        Self::Truncation,
        Self::Noise,
        Self::UnknownLines,
        Self::ExitStatus,
    ];
}

/// What a check found. One that could not be carried out has failed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// All is well.
    Passed,
    /// Something is wrong, for this reason.
    Failed(String),
    /// The check is about programs, and the manifest declares none.
    RunsNoProgram,
}

/// The verdict of one check on one capability of one provider.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// The provider's id.
    pub provider: String,
    /// The capability's name.
    pub capability: String,
    /// The check.
    pub check: Check,
    /// What it found.
    pub verdict: Verdict,
}

/// All the verdicts of a run. It prints as a line for each.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Results(pub(super) Vec<Row>);

impl Results {
    /// Whether something was checked and nothing failed.
    pub fn passed(&self) -> bool {
        !self.0.is_empty() && self.failures().next().is_none()
    }

    /// Every verdict.
    pub fn rows(&self) -> &[Row] {
        &self.0
    }

    /// The verdicts that are failures.
    pub fn failures(&self) -> impl Iterator<Item = &Row> {
        self.0
            .iter()
            .filter(|row| matches!(row.verdict, Verdict::Failed(_)))
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("the registry has no providers");
        }
        for row in &self.0 {
            write!(f, "{} {} {:?}: ", row.provider, row.capability, row.check)?;
            match &row.verdict {
                Verdict::Passed => writeln!(f, "passed")?,
                Verdict::Failed(reason) => writeln!(f, "FAILED: {reason}")?,
                Verdict::RunsNoProgram => writeln!(f, "does not apply, as it runs no program")?,
            }
        }
        Ok(())
    }
}
