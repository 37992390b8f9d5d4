//! What a policy writes: lines within the `log` limit, and its latest output for a fault's message.

use cugate_core::{Action, Nanos, text};

use crate::budget::Bucket;

const MAX_LINE: usize = 2048;
/// Charged for each line on top of its text, so that empty ones count.
const LINE_COST: u64 = 32;
const LAST_WORDS: usize = 2048;

pub struct Log {
    allowance: Bucket,
    dropped: u64,
    /// Standard output and error since the last newline.
    partial: Vec<u8>,
    /// The end of what this hook wrote, whatever the limit.
    recent: String,
}

impl Log {
    pub fn new(bytes_per_second: u64) -> Self {
        let allowance = Bucket::new(bytes_per_second, bytes_per_second);
        Self { allowance, dropped: 0, partial: Vec::new(), recent: String::new() }
    }

    pub fn line(&mut self, now: Nanos, line: &str, actions: &mut Vec<Action>) {
        let line = text::clip(line, MAX_LINE);
        if self.recent.len() > 4 * LAST_WORDS {
            self.trim_recent();
        }
        self.recent.extend([line, "\n"]);
        // After dropped lines, this one also pays for the line that reports them.
        let cost = line.len() as u64 + LINE_COST * if self.dropped > 0 { 3 } else { 1 };
        if !self.allowance.take(now, cost) {
            self.dropped += 1;
            return;
        }
        if self.dropped > 0 {
            actions.push(Action::Log(format!("({} lines over the log limit were dropped)", self.dropped)));
            self.dropped = 0;
        }
        actions.push(Action::Log(line.into()));
    }

    /// Takes bytes of standard output or error.
    pub fn write(&mut self, now: Nanos, bytes: &[u8], actions: &mut Vec<Action>) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.partial.extend(piece.iter().take(MAX_LINE - self.partial.len()));
            if piece.ends_with(b"\n") {
                self.flush(now, actions);
            }
        }
    }

    /// Ends an unfinished line of output.
    #[inline]
    pub fn flush(&mut self, now: Nanos, actions: &mut Vec<Action>) {
        if !self.partial.is_empty() {
            let partial = std::mem::take(&mut self.partial);
            self.line(now, String::from_utf8_lossy(&partial).trim_end(), actions);
        }
    }

    #[inline]
    pub fn begin_hook(&mut self) {
        self.recent.clear();
    }

    pub fn last_words(&mut self) -> &str {
        self.trim_recent();
        &self.recent
    }

    /// Keeps the last lines that fit, and always the very last.
    fn trim_recent(&mut self) {
        let excess = self.recent.len().saturating_sub(LAST_WORDS + 1);
        let mut starts = [0].into_iter().chain(self.recent.match_indices('\n').map(|(at, _)| at + 1));
        let start = starts.find(|start| *start >= excess).unwrap_or(0);
        self.recent.drain(..start);
    }
}
