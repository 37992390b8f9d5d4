//! All the JSON that a command writes.

use cugate_core::text;
use serde::Serialize;

/// Indented, and safe on a terminal whatever its strings hold.
pub fn pretty(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(text::json(&serde_json::to_string_pretty(value)?).into_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn keys_and_values_are_escaped_and_read_back() {
        let name = "\x1b\x7f\u{9b}\\\u{202e}\u{200f}\u{2028}\u{2066}\n";
        let value = json!({ name: [name, "µ"] });
        let text = super::pretty(&value).unwrap();
        assert!(text.chars().all(|c| matches!(c, ' '..='~' | '\n' | 'µ')) && text.contains('µ'), "{text:?}");
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), value);
    }
}
