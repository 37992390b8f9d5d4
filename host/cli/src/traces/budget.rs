//! The bound on what is kept for each client, stream and name, of which a trace may have any number.

use anyhow::{Result, ensure};

const MOST: usize = 64 << 20;
/// About what an entry takes beside its text.
const ENTRY: usize = 256;

#[derive(Default)]
pub struct Budget(usize);

impl Budget {
    /// Counts one more entry, with this many bytes of text.
    pub fn spend(&mut self, text: usize) -> Result<()> {
        self.0 += ENTRY + text;
        ensure!(
            self.0 <= MOST,
            "the trace's clients, streams and names take more than the limit of {} MiB, which is about {} of them; \
            give a shorter --span, or take the file's start with `head -c`",
            MOST >> 20,
            MOST / ENTRY
        );
        Ok(())
    }
}
