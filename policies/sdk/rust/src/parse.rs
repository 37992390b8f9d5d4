//! Values as people type them, in settings, labels and hints. An error says what to type instead.

use crate::Nanos;

fn not(text: &str, expected: &str) -> String {
    format!("`{}` is not {expected}", text.chars().take(80).collect::<String>())
}

/// `20ms`, `1.5 s`, `300µs`. A bare number other than 0 is ambiguous.
pub fn duration(text: &str) -> Result<Nanos, String> {
    // A lone `M` is a month to humantime, which nobody scheduling a GPU means.
    let typed = text.trim().to_ascii_lowercase().replace(['µ', 'μ'], "u");
    let nanos = humantime::parse_duration(&typed).ok().and_then(|duration| duration.as_nanos().try_into().ok());
    nanos.ok_or_else(|| not(text, "a duration; give a number and a unit, such as 20ms or 1.5s"))
}

/// `25%` or `0.25`, as a number from 0 to 1. A bare 1 or more is ambiguous.
pub fn fraction(text: &str) -> Result<f64, String> {
    let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    let value = number.trim().parse::<f64>().ok().filter(|number| whole > 1.0 || *number < 1.0);
    let value = value.map(|number| number / whole).filter(|value| (0.0..=1.0).contains(value));
    value.ok_or_else(|| not(text, "a percentage; give one from 0% to 100%, with the % sign"))
}

/// `0`, `4`, `1000`.
pub fn count(text: &str) -> Result<u64, String> {
    text.trim().parse().map_err(|_| not(text, "a whole number; give 0 or more, in digits"))
}

/// `on`, `true`, `yes` or `1`; `off`, `false`, `no` or `0`.
pub fn switch(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err(not(text, "a switch; give on or off")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_typed() {
        assert_eq!(["0", " 1.5 MS ", "300µs"].map(duration), [Ok(0), Ok(1_500_000), Ok(300_000)]);
        assert_eq!(["25 %", "0.25", "100%"].map(fraction), [Ok(0.25), Ok(0.25), Ok(1.0)]);
        assert_eq!(["On", "no"].map(switch), [Ok(true), Ok(false)]);
        assert_eq!(count(" 4 "), Ok(4));
    }

    #[test]
    fn ambiguous_values_are_refused_with_a_remedy() {
        assert!(duration("20").unwrap_err().contains("such as 20ms"));
        for text in ["25", "1", "101%", "-1%", "NaN%", ""] {
            assert!(fraction(text).unwrap_err().contains("with the % sign"), "{text}");
        }
    }
}
