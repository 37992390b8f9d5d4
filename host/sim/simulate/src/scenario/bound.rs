//! The range in which a figure should lie, as people write it: `< 3ms`, `>= 90%`, `15% to 25%`.

use std::fmt;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;
use std::time::Duration;

use cugate_core::Nanos;
use cugate_core::units::{self, ValueError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Time,
    /// A fraction, which may be over 1.
    Percent,
    PerSecond,
    Count,
    /// From 0 to 1.
    Index,
}

impl Unit {
    fn parse(self, text: &str) -> Result<f64, ValueError> {
        let text = text.trim();
        let number = |text: &str| text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
        let (value, expected) = match (self, text.strip_suffix('%')) {
            (Self::Time, _) => return units::duration(text).map(|time| time as f64),
            (Self::Percent, None) => return units::fraction(text),
            (Self::Percent, Some(percent)) => (number(percent).map(|it| it / 100.0), "a percentage, such as 25%"),
            (Self::PerSecond, _) => (number(text.trim_end_matches("/s")), "a number of requests a second"),
            (Self::Count, _) => (number(text).filter(|count| count.fract() == 0.0), "a whole number"),
            (Self::Index, _) => (number(text).filter(|index| *index <= 1.0), "a number from 0 to 1"),
        };
        value.ok_or_else(|| ValueError::new(text, expected))
    }

    fn example(self) -> &'static str {
        match self {
            Self::Time => r#"a bound; give one such as "< 3ms" or "1ms to 2ms""#,
            Self::Percent => r#"a bound; give one such as "> 90%" or "15% to 25%""#,
            Self::PerSecond => r#"a bound; give one such as "> 100" or "100 to 120""#,
            Self::Count => r#"a bound; give 0, or one such as "<= 5" or "1 to 5""#,
            Self::Index => r#"a bound; give one such as "> 0.9" or "0.5 to 0.7""#,
        }
    }

    fn show(self, value: f64, exactly: bool) -> String {
        let rounded = |value: f64, decimals| {
            let scale = 10f64.powi(if exactly { 9 } else { decimals });
            (value * scale).round() / scale
        };
        match self {
            Self::Time if exactly => format!("{:?}", Duration::from_nanos(value as Nanos)),
            Self::Time => units::show_duration(value as Nanos),
            Self::Percent => format!("{}%", rounded(value * 100.0, 1)),
            Self::PerSecond => format!("{}/s", rounded(value, 1)),
            Self::Count | Self::Index => rounded(value, 3).to_string(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub unit: Unit,
    range: (Bound<f64>, Bound<f64>),
}

impl Bounds {
    /// A bare value other than 0 is ambiguous.
    pub fn parse(text: &str, unit: Unit) -> Result<Self, ValueError> {
        let typed = text.trim().to_lowercase();
        let after = |signs: &[&str]| signs.iter().find_map(|sign| typed.strip_prefix(sign)).map(|it| unit.parse(it));
        let exactly = |value| (Included(value), Included(value));
        let range = if let Some(most) = after(&["<=", "≤", "at most"]) {
            (Unbounded, Included(most?))
        } else if let Some(least) = after(&[">=", "≥", "at least"]) {
            (Included(least?), Unbounded)
        } else if let Some(limit) = after(&["<", "under"]) {
            (Unbounded, Excluded(limit?))
        } else if let Some(limit) = after(&[">", "over"]) {
            (Excluded(limit?), Unbounded)
        } else if let Some(value) = after(&["==", "="]) {
            exactly(value?)
        } else if let Some((least, most)) = typed.split_once(" to ").or(typed.split_once("..")) {
            let (least, most) = (unit.parse(least)?, unit.parse(most)?);
            if least > most {
                return Err(ValueError::new(text, "a range; give the lower end first"));
            }
            (Included(least), Included(most))
        } else if unit.parse(&typed) == Ok(0.0) {
            exactly(0.0)
        } else {
            return Err(ValueError::new(text, unit.example()));
        };
        Ok(Self { unit, range })
    }

    pub fn admit(&self, value: f64) -> bool {
        self.range.contains(&self.snapped(value))
    }

    /// A sum of fractions that is off an end only by rounding is that end.
    fn snapped(&self, value: f64) -> f64 {
        let is_near = |end: &Bound<f64>| match *end {
            Included(end) | Excluded(end) => ((end - value).abs() < 1e-11).then_some(end),
            Unbounded => None,
        };
        is_near(&self.range.0).or(is_near(&self.range.1)).unwrap_or(value)
    }

    /// The value in short, unless that would seem to lie on the other side of a bound.
    pub fn show(&self, value: f64) -> String {
        let short = self.unit.show(value, false);
        let misleads = self.unit.parse(&short).is_ok_and(|seen| self.admit(seen) != self.admit(value));
        if misleads { self.unit.show(value, true) } else { short }
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |value| self.unit.show(value, true);
        match self.range {
            (Included(least), Included(most)) if least == most => write!(f, "{}", show(least)),
            (Included(least), Included(most)) => write!(f, "{} to {}", show(least), show(most)),
            (Included(least), _) => write!(f, "at least {}", show(least)),
            (Excluded(limit), _) => write!(f, "over {}", show(limit)),
            (_, Included(most)) => write!(f, "at most {}", show(most)),
            (_, Excluded(limit)) => write!(f, "under {}", show(limit)),
            (Unbounded, Unbounded) => write!(f, "anything"),
        }
    }
}
