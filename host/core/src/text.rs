//! Keeps text from users, kernels and policies harmless.

use std::borrow::Cow;

/// Whether it breaks a line or changes the direction of text, without being a control character.
fn changes_layout(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, with control and direction-changing characters written as escapes.
pub fn line(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            c if changes_layout(c) => safe.extend(c.escape_unicode()),
            c if c.is_control() => safe.extend(c.escape_default()),
            c => safe.push(c),
        }
    }
    safe
}

/// The same JSON value, with escapes for what [`line`] escapes and JSON allows in a string.
pub fn json(encoded: &str) -> Cow<'_, str> {
    let is_harmful = |c: char| matches!(c, '\u{7f}'..='\u{9f}') || changes_layout(c);
    if !encoded.contains(is_harmful) {
        return encoded.into();
    }
    let mut safe = String::with_capacity(encoded.len());
    for c in encoded.chars() {
        match c {
            c if is_harmful(c) => safe += &format!("\\u{:04x}", u32::from(c)),
            c => safe.push(c),
        }
    }
    safe.into()
}

pub fn path(path: impl AsRef<std::path::Path>) -> String {
    line(&path.as_ref().to_string_lossy())
}

/// Like [`line`], but later lines stay lines, indented so that none passes for a message of its own.
pub fn block(text: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join("\n  ")
}

/// At most the first `bytes` of the text.
pub fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
