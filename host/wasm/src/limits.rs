//! What a policy may use.

use std::fmt;
use std::ops::RangeInclusive;

use cugate_core::units::{self, ValueError};
use cugate_core::{Nanos, Pairs, Rules, SECOND, text};
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// The bounds on one policy. docs/security.md describes each. Stored as a map of the same keys and
/// values that [`Limits::set`] takes.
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
        let Rules { timers, metrics, .. } = Rules::default();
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
            cpu: 0.5,
            actions: 100_000,
            timers,
            metrics,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LimitError {
    #[error("there is no limit `{}`; the limits are: {}", text::line(text::clip(.0, 80)), keys())]
    Unknown(String),
    #[error("limit `{key}`: {problem}")]
    Value { key: String, problem: ValueError },
}

fn keys() -> String {
    Limits::default().pairs().into_iter().map(|(key, _)| key).collect::<Vec<_>>().join(", ")
}

impl Limits {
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

    /// Every limit, in a form that [`Limits::set`] reads back exactly.
    pub fn pairs(&self) -> Pairs {
        let cpu = if self.cpu < 1.0 { self.cpu.to_string() } else { "100%".into() };
        let pairs = [
            ("fuel", self.fuel.to_string()),
            ("memory", show_size(self.memory)),
            ("tables", self.tables.to_string()),
            ("stack", show_size(self.stack)),
            ("file-size", show_size(self.file_size)),
            ("compile-time", format!("{}ns", self.compile_time)),
            ("compile-memory", show_size(self.compile_memory)),
            ("log", show_size(self.log)),
            ("state", show_size(self.state)),
            ("cpu", cpu),
            ("actions", self.actions.to_string()),
            ("timers", self.timers.to_string()),
            ("metrics", self.metrics.to_string()),
        ];
        pairs.into_iter().map(|(key, value)| (key.into(), value)).collect()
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

impl Serialize for Limits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.pairs())
    }
}

impl<'de> Deserialize<'de> for Limits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Table)
    }
}

struct Table;

impl<'de> Visitor<'de> for Table {
    type Value = Limits;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table of limits")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Limits, A::Error> {
        let mut limits = Limits::default();
        while let Some(key) = map.next_key()? {
            map.next_value_seed(Entry(&mut limits, key))?;
        }
        Ok(limits)
    }
}

/// Sets a limit while its value is being read, so that an error points at the right line.
struct Entry<'a>(&'a mut Limits, String);

impl<'de> DeserializeSeed<'de> for Entry<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(self)
        } else {
            deserializer.deserialize_str(self)
        }
    }
}

impl Visitor<'_> for Entry<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a string or a number for limit `{}`", text::line(&self.1))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.0.set(self.1, value).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.visit_str(&value.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_type_them_and_survive_storage() {
        let mut limits = Limits::default();
        for (key, value) in [("fuel", "1.5M"), ("memory", " 64 MiB"), ("compile_time", "1.5s"), ("cpu", "100%")] {
            limits.set(key, value).unwrap();
        }
        assert_eq!(
            (limits.fuel, limits.memory, limits.compile_time, limits.cpu),
            (1_500_000, 64 * MIB, 1_500_000_000, 1.0)
        );
        assert_eq!(serde_json::from_str::<Limits>(&serde_json::to_string(&limits).unwrap()).unwrap(), limits);
        let partial: Limits = serde_json::from_str(r#"{"timers": 7, "cpu": 0.25}"#).unwrap();
        assert_eq!(partial, Limits { timers: 7, cpu: 0.25, ..Limits::default() });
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
