//! Tells the user of a label that a bundled policy is made to read, when it will have no effect.
//!
//! Labels are free-form, so these are warnings. What any other policy reads cannot be known.

use cugate_core::units::{self, ValueError};
use cugate_core::{Attributes, Placement, text};
use cugate_wasm::Source;

/// A label, which the bundled policy of the same name reads.
struct Label {
    key: &'static str,
    /// Accepts what that policy does.
    check: fn(&str) -> Result<(), ValueError>,
    /// What the job goes without.
    effect: &'static str,
}

const LABELS: [Label; 2] = [
    Label { key: "limit", check: check_limit, effect: "does not cap the job" },
    Label { key: "deadline", check: |value| units::duration(value).map(drop), effect: "gives the job no deadline" },
];

fn check_limit(value: &str) -> Result<(), ValueError> {
    match units::fraction(value)? {
        ..0.001 => Err(ValueError::new(value, "a cap that lets a job run; give 0.1% or more")),
        _ => Ok(()),
    }
}

impl Label {
    fn warning(&self, value: &str, policy: &Source, placement: Placement) -> Option<String> {
        let (Self { key, effect, .. }, Source::Bundled(name)) = (self, policy) else { return None };
        let unreadable = (self.check)(value).err();
        if name == key {
            return unreadable.map(|error| format!("the label `{key}` {effect}: {error}"));
        }
        let remedy = match placement {
            Placement::Shared => {
                format!("the arbiter's operator can choose one that does with `cugate policy use {key}`")
            }
            Placement::Embedded => format!("give `--policy {key}`"),
        };
        let also = unreadable.map(|error| format!(". Also, {error}")).unwrap_or_default();
        Some(format!("the label `{key}` {effect}: policy `{name}` does not read it; {remedy}{also}"))
    }
}

pub fn is_known(key: &str) -> bool {
    LABELS.iter().any(|label| label.key == key)
}

fn known(attributes: &Attributes) -> impl Iterator<Item = (&'static Label, &String)> {
    LABELS.iter().filter_map(|label| Some((label, attributes.labels.get(label.key)?)))
}

pub fn warnings(attributes: &Attributes, policy: &Source, placement: Placement) -> Vec<String> {
    known(attributes).filter_map(|(label, value)| label.warning(value, policy, placement)).collect()
}

/// Follows one job under an arbiter, and gives each warning once for as long as it holds.
#[derive(Default)]
pub struct Watch {
    policy: Option<Source>,
    given: Vec<String>,
}

impl Watch {
    /// `policy` is as the arbiter names it.
    pub fn policy_is(&mut self, policy: &str, attributes: &Attributes) -> Vec<String> {
        let before = std::mem::replace(&mut self.policy, Source::parse(policy).ok());
        let mut news = self.attributes_are(attributes);
        if let (Some(Source::Bundled(before)), Some(Source::File(_) | Source::Registry(_))) = (before, &self.policy)
            && known(attributes).any(|(label, _)| label.key == before)
        {
            news.push(format!(
                "{} has replaced policy `{before}`, so the label `{before}` holds only if that one reads it too; \
                 ask the arbiter's operator",
                text::line(policy)
            ));
        }
        news
    }

    pub fn attributes_are(&mut self, attributes: &Attributes) -> Vec<String> {
        let current = self.policy.as_ref().map(|policy| warnings(attributes, policy, Placement::Shared));
        let before = std::mem::replace(&mut self.given, current.unwrap_or_default());
        self.given.iter().filter(|warning| !before.contains(warning)).cloned().collect()
    }
}
