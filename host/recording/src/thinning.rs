//! Which stretches stay when a file reaches its bound.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::frame::StretchId;

/// A stretch in the file.
#[derive(Clone, Copy, Default)]
pub struct Stored {
    /// With its frames.
    pub size: u64,
    /// The offset of its next block.
    pub next: u64,
    pub inputs: u64,
    pub faulted: bool,
    /// When its first and last blocks came, as counts of blocks.
    pub opened: u64,
    pub touched: u64,
}

type Entry<'a> = (&'a StretchId, &'a Stored);

struct Selection {
    kept: FxHashSet<StretchId>,
    room: u64,
}

impl Selection {
    /// Keeps stretches in this order until one would pass `most`, and gives what they take.
    fn take<'a>(&mut self, stretches: impl IntoIterator<Item = Entry<'a>>, most: u64) -> u64 {
        let mut taken = 0;
        for (id, stored) in stretches {
            if !self.kept.contains(id) {
                if taken + stored.size > most.min(self.room) {
                    break;
                }
                taken += stored.size;
                self.kept.insert(*id);
            }
        }
        self.room -= taken;
        taken
    }
}

/// The stretches of an instance that follow on from its start.
fn exact<'a, 'b>(instance: &'b [Entry<'a>]) -> &'b [Entry<'a>] {
    let mut inputs = 0;
    let follows = |(id, stored): &&Entry| id.before == std::mem::replace(&mut inputs, id.before + stored.inputs);
    &instance[..instance.iter().take_while(follows).count()]
}

/// Chooses up to three quarters of `size`: what led to faults, then the earliest exact stretches, then the latest.
pub fn select(stretches: &FxHashMap<StretchId, Stored>, size: u64) -> FxHashSet<StretchId> {
    let mut all: Vec<Entry> = stretches.iter().collect();
    all.sort_unstable_by_key(|(_, stored)| stored.opened);
    let mut instances = BTreeMap::<_, Vec<Entry>>::new();
    all.iter().for_each(|entry| instances.entry(entry.0.instance()).or_default().push(*entry));
    let mut selection = Selection { kept: FxHashSet::default(), room: size / 4 * 3 };

    let mut faults: Vec<_> = all.iter().filter(|(_, stored)| stored.faulted).collect();
    // The first may have caused the rest. After it, the latest count most.
    faults.get_mut(1..).unwrap_or_default().reverse();
    let mut room = size / 2;
    for (id, _) in faults {
        let instance = &instances[&id.instance()];
        let fits = instance.iter().map(|(_, stored)| stored.size).sum::<u64>() <= room;
        let most = if fits && exact(instance).len() == instance.len() { room } else { room / 2 };
        room -= selection.take(instance.iter().rev().copied(), most);
    }

    // Every instance's first stretch goes before any one's second.
    let mut earliest: Vec<_> = instances.values().flat_map(|instance| exact(instance).iter().enumerate()).collect();
    earliest.sort_unstable_by_key(|(place, (_, stored))| (*place, stored.opened));
    selection.take(earliest.into_iter().map(|(_, entry)| *entry), size / 8);

    all.sort_unstable_by_key(|(_, stored)| Reverse(stored.touched));
    selection.take(all, size);
    selection.kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_instance_keeps_its_start() {
        let id = |place| StretchId { source: 0, serial: place / 30, before: place % 30 };
        let stored = |place| Stored { size: 10, inputs: 1, opened: place, touched: place, ..Stored::default() };
        let kept = select(&(0..120).map(|place| (id(place), stored(place))).collect(), 640);
        assert!([0, 1, 30, 31, 60, 61, 119].iter().all(|place| kept.contains(&id(*place))) && !kept.contains(&id(2)));
    }
}
