//! Editing and bounding a job's attributes.

use crate::types::Attributes;
use crate::units::{self, ValueError};

impl Attributes {
    pub const MAX_LABELS: usize = 32;
    /// The most bytes in a name, or in the key or value of a label or hint.
    pub const MAX_TEXT: usize = 256;
    const MAX_WEIGHT: u32 = 1_000_000;

    pub fn has(key: &str) -> bool {
        matches!(key, "name" | "priority" | "weight") || key.starts_with("label.")
    }

    /// Sets `name`, `priority`, `weight` or `label.KEY`. An empty value removes a label.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), ValueError> {
        let mut edited = self.clone();
        match (key, key.strip_prefix("label.")) {
            ("name", _) => edited.name = value.into(),
            ("priority", _) => edited.priority = units::priority(value)?,
            ("weight", _) => edited.weight = value.trim().parse().map_err(|_| bad_weight(value))?,
            (_, Some(label)) if value.is_empty() => drop(edited.labels.remove(label)),
            (_, Some(label)) => drop(edited.labels.insert(label.into(), value.into())),
            _ => return Err(ValueError::new(key, "an attribute; use priority, weight, name or label.KEY")),
        }
        edited.check()?;
        *self = edited;
        Ok(())
    }

    pub fn check(&self) -> Result<(), ValueError> {
        if !(1..=Self::MAX_WEIGHT).contains(&self.weight) {
            return Err(bad_weight(&self.weight.to_string()));
        }
        if let Some(key) = self.labels.keys().nth(Self::MAX_LABELS) {
            return Err(ValueError::new(key, "within the limit of 32 labels; remove some"));
        }
        let mut texts = self.labels.iter().flat_map(|(key, value)| [key, value]).chain([&self.name]);
        match texts.find(|text| text.len() > Self::MAX_TEXT) {
            Some(text) => Err(ValueError::new(text, "within the limit of 256 bytes; shorten it")),
            None => Ok(()),
        }
    }
}

fn bad_weight(found: &str) -> ValueError {
    ValueError::new(found, "a weight; give a whole number from 1 to 1000000")
}
