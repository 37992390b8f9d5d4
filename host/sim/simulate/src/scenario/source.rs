//! The text of a scenario file, and the line and key of a mistake in it.

use cugate_sim_gpu::Spec;
use serde::de::DeserializeOwned;
use toml::Spanned;

use super::ScenarioError;

pub type Result<T> = std::result::Result<T, ScenarioError>;

pub struct Source<'a> {
    pub text: &'a str,
    pub gpu: Spec,
    pub gpus: usize,
    /// How many it has listed so far.
    pub launches: i64,
    pub threads: i64,
}

impl Source<'_> {
    pub fn error(&self, offset: usize, key: Option<&str>, problem: impl ToString) -> ScenarioError {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        ScenarioError::File { line, key: key.map(Into::into), problem: problem.to_string() }
    }

    pub fn at<T>(&self, value: &Spanned<T>, key: &str, problem: impl ToString) -> ScenarioError {
        self.error(value.span().start, Some(key), problem)
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(self.text).map_err(|mut error| {
            let offset = error.span().map_or(0, |span| span.start);
            // Without its input, the error names the path of its key.
            error.set_input(None);
            let shown = error.to_string();
            let path = shown.trim_end().rsplit_once("\nin `").and_then(|(_, path)| path.strip_suffix('`'));
            // A syntax error has no path, but its line begins with the key.
            let start = self.text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
            let typed = self.text[start..].lines().next().and_then(|line| Some(line.split_once('=')?.0.trim()));
            let key = path.or(typed).map(|key| cugate_core::text::clip(key, 80));
            self.error(offset, key, cugate_core::text::clip(error.message(), 400))
        })
    }
}
