//! Applies the rules to each part of a call.

use agent_core::text::{Keep, Limit, printable, truncate};
use agent_core::tool::Effect;
use agent_core::toolbox::Verdict;

use super::part::{Fit, Part, Place};
use super::remembered::{Remembered, exact_rule, narrow_rule};
use super::rule::Rule;
use super::rules::{Decision, Rules};
use super::workspace::Workspace;

const SHOWN_PARTS: usize = 8;
const SHOWN_BYTES: usize = 300;

/// The rules that hold for one call.
pub(super) struct Judge {
    tool: String,
    rules: Rules,
    remembered: Vec<Rule>,
}

/// What becomes of one part, and by which rule.
enum Ruling<'a> {
    Allowed,
    Asked(Option<&'a Rule>),
    /// Whether this rule denies it is known only once it runs.
    MaybeDenied(&'a Rule),
    Denied(Option<&'a Rule>),
}

impl Judge {
    /// This blocks, to learn where the paths that the rules restrict lead.
    pub fn new(tool: &str, rules: &Rules, remembered: &Remembered, workspace: &Workspace) -> Self {
        let relevant = |rules: &[Rule]| -> Vec<_> {
            rules
                .iter()
                .filter(|rule| rule.is_for(tool))
                .cloned()
                .collect()
        };
        let restricting = |rules: &[Rule]| {
            let rules = relevant(rules);
            let linked = rules
                .iter()
                .filter_map(|rule| rule.through_links(|path| workspace.existing(path)));
            [linked.collect(), rules].concat()
        };
        Self {
            tool: tool.into(),
            rules: Rules {
                default: rules.default,
                allow: relevant(&rules.allow),
                ask: restricting(&rules.ask),
                deny: restricting(&rules.deny),
            },
            remembered: relevant(remembered.rules()),
        }
    }

    fn ruling(&self, part: &Part) -> Ruling<'_> {
        let Rules {
            default,
            allow,
            ask,
            deny,
        } = &self.rules;
        let fitting = |fit| deny.iter().find(|rule| rule.restricts(part) == fit);
        if let Some(rule) = fitting(Fit::Yes) {
            return Ruling::Denied(Some(rule));
        }
        let allows = |rules: &[Rule]| rules.iter().any(|rule| rule.allows(part));
        let is_allowed = part.is_incidental() || allows(allow);
        let asking = ask.iter().find(|rule| rule.restricts(part) != Fit::No);
        // A remembered answer overrides an `ask` rule only if it names exactly this part.
        let is_answered =
            || exact_rule(&self.tool, part).is_some_and(|rule| self.remembered.contains(&rule));
        match (fitting(Fit::Maybe), asking) {
            (_, None) if !is_allowed && *default == Decision::Deny => Ruling::Denied(None),
            (Some(rule), _) => Ruling::MaybeDenied(rule),
            _ if matches!(part, Part::Unclear(_)) => Ruling::Asked(None),
            (_, Some(_)) if is_answered() => Ruling::Allowed,
            (_, Some(rule)) => Ruling::Asked(Some(rule)),
            _ if is_allowed || *default == Decision::Allow || allows(&self.remembered) => {
                Ruling::Allowed
            }
            _ => Ruling::Asked(None),
        }
    }

    pub fn verdict(&self, parts: &[Part]) -> Verdict {
        let mut questions = Vec::new();
        for part in parts {
            let question = match self.ruling(part) {
                Ruling::Allowed => continue,
                Ruling::Denied(None) => {
                    return Verdict::Deny(sentence(part, ", which no rule allows", None));
                }
                Ruling::Denied(rule) => {
                    return Verdict::Deny(sentence(part, ", which is denied by", rule));
                }
                _ if questions.len() > SHOWN_PARTS => continue,
                Ruling::MaybeDenied(rule) => {
                    sentence(part, ", which may be what is denied by", Some(rule))
                }
                Ruling::Asked(None) => sentence(part, "", None),
                Ruling::Asked(rule) => sentence(part, ", which needs approval by", rule),
            };
            if !questions.contains(&question) {
                questions.push(question);
            }
        }
        if let Some(unshown) = questions.get_mut(SHOWN_PARTS) {
            *unshown = "It would do more that needs approval.".into();
        }
        match questions.is_empty() {
            true => Verdict::Allow,
            false => Verdict::Ask(questions.join("\n")),
        }
    }

    /// The rules that would let all of `parts` pass once remembered, or none if there are no such rules.
    pub fn offer(mut self, parts: &[Part]) -> Vec<Rule> {
        let known = self.remembered.len();
        for part in parts {
            let rule = match self.ruling(part) {
                Ruling::Allowed => continue,
                Ruling::Asked(None) => narrow_rule(&self.tool, part),
                Ruling::Asked(Some(_)) => exact_rule(&self.tool, part),
                Ruling::MaybeDenied(_) | Ruling::Denied(_) => None,
            };
            self.remembered.extend(rule);
            let is_too_much = self.remembered.len() - known > SHOWN_PARTS;
            if is_too_much || !matches!(self.ruling(part), Ruling::Allowed) {
                return Vec::new();
            }
        }
        self.remembered.split_off(known)
    }

    /// Whether a call with these `parts` could reach a restricted path or host while it runs.
    pub fn must_restrict(&self, parts: &[Part]) -> bool {
        let guards_reading = self
            .rules
            .ask
            .iter()
            .chain(&self.rules.deny)
            .any(Rule::is_about_reading);
        parts.iter().any(|part| match part {
            Part::Connect(_) => true,
            // A command asks about nothing, but a policy may add a file to its result.
            Part::Read(_) | Part::Write(_) | Part::Run(_) => guards_reading,
            _ => false,
        })
    }

    /// Whether a call that may run with these `parts` may also have `effect`.
    pub fn permits(&self, parts: &[Part], effect: &Effect) -> bool {
        match effect {
            Effect::Read(path) => {
                let found = Part::Read(Place::Path(path.clone()));
                let hides = |rule: &Rule| rule.restricts(&found) != Fit::No;
                // A rule that asked about the call itself has had its answer.
                let is_open =
                    |rule: &&Rule| parts.iter().all(|part| rule.restricts(part) == Fit::No);
                !self.rules.deny.iter().any(hides)
                    && !self.rules.ask.iter().filter(is_open).any(hides)
            }
            Effect::Connect(host) => {
                let next = Part::Connect(host.clone());
                parts.contains(&next) || matches!(self.ruling(&next), Ruling::Allowed)
            }
            _ => true,
        }
    }
}

fn sentence(part: &Part, finding: &str, rule: Option<&Rule>) -> String {
    let part = part.to_string();
    let part = truncate(&part, Limit::Bytes(SHOWN_BYTES), Keep::Middle)
        .text
        .replace('\n', " ");
    let named = rule
        .map(|rule| format!(" the rule {rule}"))
        .unwrap_or_default();
    let reason = rule
        .and_then(Rule::reason)
        .map(|reason| format!(" {reason}"))
        .unwrap_or_default();
    format!(
        "This call would {}{finding}{named}.{reason}",
        printable(&part)
    )
}
