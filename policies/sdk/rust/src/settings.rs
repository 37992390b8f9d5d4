//! Declaring and reading settings and labels.

use crate::bindings::cugate::scheduler::types;
use crate::{Job, Nanos, Pair, Policy, Setup, parse};

/// Something that `--set KEY=VALUE` may change.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub(crate) key: &'static str,
    pub(crate) fallback: &'static str,
    about: &'static str,
}

impl Setting {
    /// `fallback` is the value when the user gives none, and `about` is one line for people.
    pub const fn new(key: &'static str, fallback: &'static str, about: &'static str) -> Self {
        Self { key, fallback, about }
    }

    /// The same setting with another fallback, as for one of a [part](crate::parts).
    pub const fn with_fallback(self, fallback: &'static str) -> Self {
        Self { fallback, ..self }
    }

    pub(crate) fn declare(&self) -> types::Setting {
        types::Setting { key: self.key.into(), fallback: self.fallback.into(), about: self.about.into() }
    }
}

pub(crate) fn declared<P: Policy>() -> impl Iterator<Item = &'static Setting> {
    P::SETTINGS.iter().chain(P::PART_SETTINGS.iter().filter(|part| P::SETTINGS.iter().all(|own| own.key != part.key)))
}

fn find<'a>(pairs: &'a [Pair], key: &str) -> Option<&'a str> {
    pairs.iter().find(|pair| pair.key == key).map(|pair| pair.value.as_str())
}

impl Setup {
    /// A setting, read by any function. An error names the key.
    pub fn get<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, String> {
        let value = find(&self.settings, key).ok_or_else(|| format!("`{key}` is missing from SETTINGS; declare it"))?;
        parse(value).map_err(|error| format!("{key}: {error}"))
    }

    /// A setting such as `20ms`.
    pub fn duration(&self, key: &str) -> Result<Nanos, String> {
        self.get(key, parse::duration)
    }

    /// A setting such as `25%`, as a number from 0 to 1.
    pub fn fraction(&self, key: &str) -> Result<f64, String> {
        self.get(key, parse::fraction)
    }

    /// A setting such as `4`.
    pub fn count(&self, key: &str) -> Result<u64, String> {
        self.get(key, parse::count)
    }

    /// A setting such as `on` or `off`.
    pub fn switch(&self, key: &str) -> Result<bool, String> {
        self.get(key, parse::switch)
    }
}

impl Job {
    /// The value from `--label KEY=VALUE`.
    pub fn label(&self, key: &str) -> Option<&str> {
        find(&self.labels, key)
    }
}
