//! Cuts a stream into the texts of its events, without seeking.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use serde::de::IgnoredAny;

/// No event of ours comes near this.
pub const MAX_EVENT: usize = 1 << 20;
const BOM: &[u8] = b"\xef\xbb\xbf";
const BUFFER: usize = 64 << 10;

pub struct Splitter<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    /// As we write it, with an event on each line, so that a broken one spoils no other. Otherwise a JSON tool has
    /// laid it out afresh.
    by_lines: bool,
    /// The last event, or whatever stood in the place of one. It is empty after a stretch with neither.
    pub text: Vec<u8>,
    /// How many line breaks came before it. They are counted only in a trace that was laid out afresh.
    pub line: usize,
    pub consumed: u64,
    /// Whether the array's end has come.
    pub closed: bool,
}

impl<'a> Splitter<'a> {
    pub fn new(input: impl Read + 'a) -> io::Result<Self> {
        let (mut input, mut head) = (BufReader::new(input), Vec::new());
        let mut limited = input.by_ref().take(MAX_EVENT as u64);
        limited.read_until(b'\n', &mut head)?;
        head.drain(..if head.starts_with(BOM) { BOM.len() } else { 0 });
        let first = if matches!(head.trim_ascii(), b"" | b"[") { head.len() } else { 0 };
        if first > 0 {
            limited.read_until(b'\n', &mut head)?;
        }
        let first = head[first..].trim_ascii();
        let by_lines = first.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(first).is_ok();
        let input = BufReader::with_capacity(BUFFER, Box::new(Cursor::new(head).chain(input)) as Box<dyn Read>);
        Ok(Self { input, by_lines, text: Vec::new(), line: 0, consumed: 0, closed: false })
    }

    /// Reads on by at most about [`MAX_EVENT`]. False at the end of the input.
    pub fn advance(&mut self) -> io::Result<bool> {
        if !self.by_lines {
            self.line += self.text.iter().filter(|byte| **byte == b'\n').count();
        }
        self.text.clear();
        let length = if self.by_lines { self.read_line()? } else { self.read_object()? };
        self.consumed += length as u64;
        Ok(length > 0)
    }

    fn read_line(&mut self) -> io::Result<usize> {
        let length = self.input.by_ref().take(MAX_EVENT as u64).read_until(b'\n', &mut self.text)?;
        match self.text.trim_ascii() {
            b"]" => self.closed = true,
            b"" | b"[" | b"," => {}
            _ => {
                self.text.first_mut().filter(|byte| **byte == b',').into_iter().for_each(|comma| *comma = b' ');
                return Ok(length);
            }
        }
        self.text.clear();
        Ok(length)
    }

    fn read_object(&mut self) -> io::Result<usize> {
        let (mut length, mut depth, mut quoted, mut escaped) = (0, 0, false, false);
        for byte in self.input.by_ref().bytes().take(MAX_EVENT) {
            let byte = byte?;
            length += 1;
            if self.text.is_empty() && (byte.is_ascii_whitespace() || b"[,]".contains(&byte)) {
                self.line += usize::from(byte == b'\n');
                self.closed |= byte == b']';
                continue;
            }
            self.text.push(byte);
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = quoted,
                b'"' => quoted = !quoted,
                b'{' if !quoted => depth += 1,
                b'}' if !quoted && depth <= 1 => break,
                b'}' if !quoted => depth -= 1,
                _ => {}
            }
        }
        Ok(length)
    }
}
