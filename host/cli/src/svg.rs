//! What the drawings share.

use cugate_core::text;

/// The usual width of a character, in pixels.
pub const CHARACTER: f64 = 6.4;

pub const COLOURS: [&str; 6] = ["#0969da", "#1a7f5a", "#8250df", "#bf3989", "#0e7490", "#7d6608"];
pub const INK: &str = "#1f2328";
pub const MUTED: &str = "#59636e";
pub const RULE: &str = "#d8dee4";

/// At most `characters` of the text, as XML character data.
pub fn escape(raw: &str, characters: usize) -> String {
    let line = text::line(raw).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let fitted = if line.chars().count() > characters {
        line.chars().take(characters - 1).chain(['…']).collect()
    } else {
        line
    };
    fitted.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
