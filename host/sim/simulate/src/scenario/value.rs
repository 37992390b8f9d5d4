//! Values in a scenario file. Quotes around a number, or none around a label, change nothing.

use cugate_core::Nanos;
use cugate_core::units::{self, ValueError};
use serde::{Deserialize, Deserializer};

use super::LONGEST;

/// Any single value, as text.
#[derive(Clone, Default)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use toml::Value;
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text.trim().into())),
            Value::Array(_) | Value::Table(_) => Err(serde::de::Error::custom("give one value, not a list or table")),
            Value::Float(number) => Ok(Self(number.to_string())),
            other => Ok(Self(other.to_string())),
        }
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
        Some(Time::try_from(text)?.0).filter(|time| *time >= 1_000).map(Self).ok_or(too_short)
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
