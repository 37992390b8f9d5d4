//! The bound on what is kept for each client, stream and name, of which a trace may have any number.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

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

    /// The key's value. One that is new is counted.
    pub fn entry<'a, K: Ord, V: Default>(&mut self, map: &'a mut BTreeMap<K, V>, key: K) -> Result<&'a mut V> {
        Ok(match map.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => self.spend(0).map(|()| entry.insert(V::default()))?,
        })
    }
}
