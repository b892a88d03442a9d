//! Whether a rule matches a part of a call. Allowing needs the exact spelling, and restricting takes any.

use super::Rule;
use super::fields::{Access, Subject};
use crate::permissions::part::{Command, Fit, Part, Place};
use crate::permissions::paths::Match;
use crate::permissions::prefix::Prefix;
use crate::permissions::shell;

impl Rule {
    /// Whether `part` is certainly what the rule names, in that very spelling.
    pub(in crate::permissions) fn allows(&self, part: &Part) -> bool {
        match (&self.subject, part) {
            (Subject::Anything, _) => {
                !self.fields.exact || matches!(part, Part::Tool | Part::SubAgent)
            }
            (Subject::Files(Access::Read | Access::Both, pattern), Part::Read(place))
            | (Subject::Files(Access::Write | Access::Both, pattern), Part::Write(place)) => {
                match place {
                    Place::Path(path) | Place::Tree(path) => pattern.matches(path),
                    Place::Outside(_) => pattern.matches_everything(),
                    Place::Unknown(_) => false,
                }
            }
            (Subject::Host(_), Part::Connect(_)) | (Subject::Variable(..), Part::Set { .. }) => {
                self.restricts(part) == Fit::Yes
            }
            (Subject::Command(prefix), Part::Run(command)) => {
                let mut names = command
                    .program
                    .iter()
                    .chain(command.written.starts_with('/').then_some(&command.written));
                names.any(|name| prefix.starts(name, &command.arguments, self.fields.exact))
            }
            _ => false,
        }
    }

    /// Whether `part` is what the rule names, in any spelling.
    pub(in crate::permissions) fn restricts(&self, part: &Part) -> Fit {
        match (&self.subject, part) {
            (Subject::Anything, Part::Named(_)) => Fit::No,
            (Subject::Anything, _) => self.allows(part).into(),
            (_, Part::Named(part)) => self.restricts(part).min(Fit::Maybe),
            // To edit or move a file is a way to read it.
            (Subject::Files(Access::Read | Access::Both, pattern), Part::Read(place))
            | (Subject::Files(_, pattern), Part::Write(place)) => match place {
                _ if pattern.matches_everything() => Fit::Yes,
                Place::Path(path) => (pattern.match_in_any_spelling(path) == Match::All).into(),
                Place::Tree(path) => (pattern.match_in_any_spelling(path) != Match::Nothing).into(),
                Place::Outside(_) => Fit::No,
                Place::Unknown(_) => Fit::Maybe,
            },
            (Subject::Host(None), Part::Connect(_)) => Fit::Yes,
            (Subject::Host(Some(pattern)), Part::Connect(host)) => match host.parse() {
                Ok(parsed) if !host.contains('*') => pattern.covers(&parsed).into(),
                _ => Fit::Maybe,
            },
            (Subject::Command(prefix), Part::Run(command)) => self.command_fit(prefix, command),
            (Subject::Command(_), Part::RunUnknown) => Fit::Maybe,
            (Subject::Variable(pattern, wanted), Part::Set { name, value }) => {
                match (wanted, value) {
                    _ if !pattern.matches(name) => Fit::No,
                    (None, _) => Fit::Yes,
                    (Some(_), None) => Fit::Maybe,
                    (Some(_), Some(_)) => (wanted == value).into(),
                }
            }
            _ => Fit::No,
        }
    }

    fn command_fit(&self, prefix: &Prefix, command: &Command) -> Fit {
        let names = command
            .program
            .iter()
            .chain([&command.written])
            .chain(&command.targets);
        let fit = names
            .map(|name| prefix.fit(name, &command.arguments))
            .max()
            .unwrap_or(Fit::No);
        let has_more = || !prefix.starts(prefix.program(), &command.arguments, true);
        let is_known = command.arguments.iter().all(|word| word.known().is_some());
        let may_run_it = !command.is_incidental && !shell::runs_no_argument(&command.written);
        match fit {
            Fit::No if may_run_it && prefix.is_among(&command.arguments) => Fit::Maybe,
            _ if self.fields.exact && has_more() => {
                fit.min(if is_known { Fit::No } else { Fit::Maybe })
            }
            _ => fit,
        }
    }
}
