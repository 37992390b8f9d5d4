//! Keeps text from users, kernels and policies harmless.

/// The text on one line, with control and direction-changing characters written as escapes.
pub fn line(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => safe.extend(c.escape_unicode()),
            c if c.is_control() => safe.extend(c.escape_default()),
            c => safe.push(c),
        }
    }
    safe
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
