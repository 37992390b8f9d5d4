//! Values as people type them, in flags, variables and files alike.

use std::time::Duration;

use crate::types::{Attributes, MILLISECOND, Nanos, Pairs, SECOND};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}` is not {expected}", crate::text::line(crate::text::clip(.found, 80)))]
pub struct ValueError {
    pub found: String,
    pub expected: &'static str,
}

impl ValueError {
    pub fn new(found: &str, expected: &'static str) -> Self {
        Self { found: found.into(), expected }
    }
}

/// `20ms`, `1.5 s`, `2min`. A bare number other than 0 is ambiguous.
pub fn duration(text: &str) -> Result<Nanos, ValueError> {
    // A lone `M` is a month to humantime, which nobody scheduling a GPU means.
    let typed = text.trim().to_lowercase().replace(['µ', 'μ'], "u");
    let nanos = humantime::parse_duration(&typed).ok().and_then(|d| d.as_nanos().try_into().ok());
    nanos.ok_or_else(|| ValueError::new(text, "a duration; give a number and a unit, such as 20ms or 1.5s"))
}

/// A duration that the watchdog can keep.
pub fn max_hold(text: &str) -> Result<Nanos, ValueError> {
    let usable = |nanos: &Nanos| (10 * MILLISECOND..=3600 * SECOND).contains(nanos);
    Some(duration(text)?).filter(usable).ok_or_else(|| ValueError::new(text, "between 10ms and 1h"))
}

/// `true`, `yes`, `on` or `1`, and their opposites.
pub fn switch(text: &str) -> Result<bool, ValueError> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(ValueError::new(text, "a switch; give true or false")),
    }
}

/// `8GiB`, `8Gi`, `1.5 GB`, `4096`. `G` and `GB` are powers of ten.
pub fn size(text: &str) -> Result<u64, ValueError> {
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|s| s.0).map_err(|_| ValueError::new(text, "a size; give a number and a unit, such as 8GiB or 500MB"))
}

/// The same where a bare number other than 0 is more likely a slip than a count of bytes.
pub fn size_with_unit(text: &str) -> Result<u64, ValueError> {
    match text.trim().parse::<f64>() {
        Ok(number) if number != 0.0 => Err(ValueError::new(text, "a size; give it a unit, such as 64GiB")),
        _ => size(text),
    }
}

/// `25%` or `0.25`, as a number from 0 to 1. A bare 1 or more is ambiguous.
pub fn fraction(text: &str) -> Result<f64, ValueError> {
    let value = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().map(|p: f64| p / 100.0),
        None => text.trim().parse().ok().filter(|f| *f < 1.0),
    };
    let value = value.filter(|f| (0.0..=1.0).contains(f));
    value.ok_or_else(|| ValueError::new(text, "a percentage; give one from 0% to 100%, with the % sign"))
}

pub fn priority(text: &str) -> Result<i32, ValueError> {
    text.trim().parse().map_err(|_| ValueError::new(text, "a priority; give a whole number"))
}

/// Empty is none.
pub fn tenant(text: &str) -> Result<String, ValueError> {
    let tenant = (text.trim().len() <= Attributes::MAX_TEXT).then(|| text.trim().into());
    tenant.ok_or_else(|| ValueError::new(text, "within the limit of 256 bytes; shorten it"))
}

/// `KEY=VALUE`.
pub fn pair(text: &str) -> Result<(String, String), ValueError> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.trim().into())),
        _ => Err(ValueError::new(text, "of the form KEY=VALUE")),
    }
}

/// `KEY=VALUE,KEY=VALUE`, where a backslash makes the next character plain.
pub fn pairs(text: &str) -> Result<Pairs, ValueError> {
    let (mut items, mut item) = (Vec::new(), String::new());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => item.extend(chars.next()),
            ',' => items.push(std::mem::take(&mut item)),
            c => item.push(c),
        }
    }
    items.iter().chain([&item]).filter(|item| !item.trim().is_empty()).map(|item| pair(item)).collect()
}

/// The inverse of [`pairs`].
pub fn join_pairs<'a>(pairs: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let escaped = |(key, value)| format!("{key}={value}").replace('\\', r"\\").replace(',', r"\,");
    pairs.into_iter().map(escaped).collect::<Vec<_>>().join(",")
}

/// A value of [`fraction`] for people, to two decimals at most: `12.5%`.
pub fn show_fraction(fraction: f64) -> String {
    format!("{}%", (fraction * 1e4).round() / 1e2)
}

/// A duration for people, to three or four figures: `1.62ms`.
pub fn show_duration(nanos: Nanos) -> String {
    let unit = 10u64.pow(nanos.max(1).ilog10().saturating_sub(2));
    format!("{:?}", Duration::from_nanos(nanos / unit * unit))
}
