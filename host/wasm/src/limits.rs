//! What a policy may use.

use std::ops::RangeInclusive;

use cugate_core::units::{self, ValueError};
use cugate_core::{Nanos, Rules, SECOND, text};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

const KEYS: &str = "fuel, memory, tables, stack, file-size, compile-time, compile-memory, log, state, cpu, actions, \
                    timers, metrics";

/// The bounds on one policy. docs/security.md describes each.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    /// Roughly instructions, for one hook.
    pub fuel: u64,
    /// Bytes of linear memory.
    pub memory: u64,
    /// Elements of all tables.
    pub tables: u64,
    /// Bytes of call stack.
    pub stack: u64,
    pub file_size: u64,
    pub compile_time: Nanos,
    pub compile_memory: u64,
    /// Bytes of log a second.
    pub log: u64,
    /// Bytes of saved state.
    pub state: u64,
    /// The fraction of a core that timers and long hooks may use over time.
    pub cpu: f64,
    /// Calls to the host in one hook.
    pub actions: u64,
    pub timers: usize,
    pub metrics: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let Rules { timers, metrics, cpu, .. } = Rules::default();
        Self {
            fuel: 200_000_000,
            memory: 256 * MIB,
            tables: 100_000,
            stack: MIB,
            file_size: 64 * MIB,
            compile_time: 300 * SECOND,
            compile_memory: 4 * GIB,
            log: 64 * KIB,
            state: MIB,
            cpu,
            actions: 100_000,
            timers,
            metrics,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LimitError {
    #[error("there is no limit `{}`; the limits are: {KEYS}", text::line(text::clip(.0, 80)))]
    Unknown(String),
    #[error("limit `{key}`: {problem}")]
    Value { key: String, problem: ValueError },
}

impl Limits {
    /// The default rules, with those of these limits that are enforced outside the sandbox.
    pub fn rules(&self) -> Rules {
        Rules { timers: self.timers, metrics: self.metrics, cpu: self.cpu, ..Rules::default() }
    }

    /// Sets one limit from what a person typed.
    pub fn set(&mut self, key: impl AsRef<str>, value: impl AsRef<str>) -> Result<(), LimitError> {
        let (key, value) = (key.as_ref().trim(), value.as_ref());
        let bad = |problem| LimitError::Value { key: key.into(), problem };
        let within = |parsed: Result<u64, ValueError>, range: RangeInclusive<u64>, expected| match parsed {
            Ok(number) if !range.contains(&number) => Err(bad(ValueError::new(value, expected))),
            parsed => parsed.map_err(bad),
        };
        let size = |range, expected| within(units::size(value), range, expected);
        let number = |least| within(count(value), least..=1 << 50, "in range; give a count from 1 to 1000000G");
        match key.replace('_', "-").as_str() {
            "fuel" => self.fuel = number(1)?,
            "memory" => self.memory = size(64 * KIB..=4 * GIB, "in range; give a size from 64KiB to 4GiB")?,
            "tables" => self.tables = number(0)?,
            "stack" => self.stack = size(16 * KIB..=GIB, "in range; give a size from 16KiB to 1GiB")?,
            "file-size" => self.file_size = size(KIB..=GIB, "in range; give a size from 1KiB to 1GiB")?,
            "compile-time" => self.compile_time = within(units::duration(value), 1..=Nanos::MAX, "above zero")?,
            "compile-memory" => self.compile_memory = size(16 * MIB..=u64::MAX, "enough; give at least 16MiB")?,
            "log" => self.log = size(0..=GIB, "in range; give a size up to 1GiB")?,
            "state" => self.state = size(0..=GIB, "in range; give a size up to 1GiB")?,
            "cpu" => self.cpu = units::fraction(value).map_err(bad)?,
            "actions" => self.actions = number(1)?,
            "timers" => self.timers = number(0)? as usize,
            "metrics" => self.metrics = number(0)? as usize,
            _ => return Err(LimitError::Unknown(key.into())),
        }
        Ok(())
    }
}

/// `5000`, `5_000`, `5k`, `1.5M`, `2G`, `1e9`.
fn count(text: &str) -> Result<u64, ValueError> {
    let typed = text.trim().replace('_', "").to_lowercase();
    let scaled = [('k', 1e3), ('m', 1e6), ('g', 1e9)].iter().find_map(|(c, x)| Some((typed.strip_suffix(*c)?, *x)));
    let (digits, scale) = scaled.unwrap_or((&typed, 1.0));
    let number = digits.trim().parse().ok().map(|n: f64| n * scale);
    let whole = number.filter(|n| *n >= 0.0 && (n - n.round()).abs() < 1e-3).map(|n| n.round() as u64);
    whole.ok_or_else(|| ValueError::new(text, "a count; give a whole number, such as 5000 or 200M"))
}

/// In the largest unit that keeps it exact.
pub(crate) fn show_size(bytes: u64) -> String {
    let unit = [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")].into_iter().find(|(unit, _)| bytes.is_multiple_of(*unit));
    let (unit, name) = unit.unwrap_or((1, "B"));
    format!("{}{name}", bytes / unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_type_them() {
        let mut limits = Limits::default();
        for (key, value) in [("fuel", "1.5M"), ("memory", " 64 MiB"), ("compile_time", "1.5s"), ("cpu", "100%")] {
            limits.set(key, value).unwrap();
        }
        assert_eq!(
            (limits.fuel, limits.memory, limits.compile_time, limits.cpu),
            (1_500_000, 64 * MIB, 1_500_000_000, 1.0)
        );
    }

    #[test]
    fn mistakes_name_the_key_and_the_remedy() {
        let error = |key, value| Limits::default().set(key, value).unwrap_err().to_string();
        assert!(error("fule", "1").contains("the limits are: fuel, memory, tables"));
        assert!(error("memory", "256").contains("limit `memory`: `256` is not in range; give a size from 64KiB"));
        assert!(error("fuel", "-1").contains("whole number"));
        assert!(error("fuel", "inf").contains("whole number"));
        assert!(error("compile-time", "30").contains("a unit"));
    }
}
