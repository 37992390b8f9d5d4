//! Values in a scenario file. Quotes around a number, or none around a label, change nothing.

use cugate_core::units::{self, ValueError};
use cugate_core::{MICROSECOND, Nanos};
use serde::Deserialize;
use toml::Value;

use super::LONGEST;
use super::file::MOST_GPUS;

/// Any single value, as text.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Text(pub String);

impl TryFrom<Value> for Text {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text.trim().into())),
            Value::Array(_) | Value::Table(_) => Err("give one value, not a list or table"),
            Value::Float(number) => Ok(Self(number.to_string())),
            other => Ok(Self(other.to_string())),
        }
    }
}

/// A kind of value that can have a distribution.
pub trait Ranged {
    /// The least and the most.
    const RANGE: (u64, u64);

    fn read(text: Text) -> Result<u64, String>;
}

impl Ranged for Span {
    const RANGE: (u64, u64) = (MICROSECOND, LONGEST);

    fn read(text: Text) -> Result<u64, String> {
        Self::try_from(text).map(|span| span.0).map_err(|error| error.to_string())
    }
}

impl<const MOST: i64> Ranged for Whole<1, MOST> {
    const RANGE: (u64, u64) = (1, MOST as u64);

    fn read(text: Text) -> Result<u64, String> {
        Self::try_from(text).map(|whole| whole.0 as u64)
    }
}

/// The numbers of one or more GPUs, sorted.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Gpus(pub Vec<usize>);

impl TryFrom<Value> for Gpus {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let listed = if let Value::Array(listed) = value { listed } else { vec![value] };
        let number = |value| Ok(Whole::<0, { MOST_GPUS - 1 }>::try_from(Text::try_from(value)?)?.0 as usize);
        let mut numbers: Vec<_> = listed.into_iter().map(number).collect::<Result<_, String>>()?;
        numbers.sort_unstable();
        if numbers.is_empty() || !numbers.is_sorted_by(|a, b| a < b) {
            return Err("give each of its GPUs once, as in [0, 1]".into());
        }
        Ok(Self(numbers))
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Text")]
pub struct Time(pub Nanos);

impl TryFrom<Text> for Time {
    type Error = ValueError;

    fn try_from(Text(text): Text) -> Result<Self, ValueError> {
        let time = Some(units::duration(&text)?).filter(|time| *time <= LONGEST);
        time.map(Self).ok_or_else(|| ValueError::new(&text, "in range; give at most 1h"))
    }
}

/// A time above zero.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Text")]
pub struct Span(pub Nanos);

impl TryFrom<Text> for Span {
    type Error = ValueError;

    fn try_from(text: Text) -> Result<Self, ValueError> {
        let too_short = ValueError::new(&text.0, "in range; give 1us or more");
        Some(Time::try_from(text)?.0).filter(|time| *time >= MICROSECOND).map(Self).ok_or(too_short)
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Text")]
pub struct Whole<const LEAST: i64, const MOST: i64>(pub i64);

impl<const LEAST: i64, const MOST: i64> TryFrom<Text> for Whole<LEAST, MOST> {
    type Error = String;

    fn try_from(Text(text): Text) -> Result<Self, String> {
        let number = text.parse().ok().filter(|number| (LEAST..=MOST).contains(number));
        number.map(Self).ok_or_else(|| format!("{} from {LEAST} to {MOST}", ValueError::new(&text, "a whole number")))
    }
}

/// The least value.
impl<const LEAST: i64, const MOST: i64> Default for Whole<LEAST, MOST> {
    fn default() -> Self {
        Self(LEAST)
    }
}

/// Bytes, or bytes a second.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Text")]
pub struct Size(pub u64);

impl TryFrom<Text> for Size {
    type Error = ValueError;

    fn try_from(Text(text): Text) -> Result<Self, ValueError> {
        let size = Some(units::size(text.trim_end_matches("/s"))?).filter(|size| (1 << 20..=1 << 44).contains(size));
        size.map(Self).ok_or_else(|| ValueError::new(&text, "in range; give from 1MiB to 16TiB, with a unit"))
    }
}

/// Events a second.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Text")]
pub struct Rate(pub f64);

impl TryFrom<Text> for Rate {
    type Error = ValueError;

    fn try_from(Text(text): Text) -> Result<Self, ValueError> {
        let rate = text.trim_end_matches("/s").trim().parse().ok().filter(|rate| (0.001..=1e6).contains(rate));
        rate.map(Self).ok_or_else(|| ValueError::new(&text, "a rate; give requests a second, from 0.001 to 1000000"))
    }
}
