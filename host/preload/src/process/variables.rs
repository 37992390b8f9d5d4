//! Reading variables so that a bad one costs only its own setting.

use std::fmt::Display;

use super::inherited::variable;

#[derive(Default)]
pub struct Reader {
    /// Each variable that was ignored, and why.
    pub ignored: Vec<(&'static str, String)>,
}

impl Reader {
    pub fn text(&self, name: &str) -> Option<String> {
        variable(name).map(|value| value.to_string_lossy().into())
    }

    pub fn read<T, E: Display>(&mut self, name: &'static str, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        parse(&self.text(name)?).map_err(|error| self.ignored.push((name, error.to_string()))).ok()
    }
}
