//! A set of address ranges, from which the smallest that fits is taken.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Ranges {
    by_start: BTreeMap<u64, u64>,
    by_size: BTreeSet<(u64, u64)>,
}

impl Ranges {
    /// The range must not overlap any in the set. It joins its neighbours.
    pub fn add(&mut self, mut start: u64, mut size: u64) {
        let before = self.by_start.range(..start).next_back().map(|(at, size)| (*at, *size));
        let after = self.by_start.get_key_value(&(start + size)).map(|(at, size)| (*at, *size));
        for (at, more) in before.filter(|(at, size)| at + size == start).into_iter().chain(after) {
            self.remove(at, more);
            (start, size) = (start.min(at), size + more);
        }
        self.insert(start, size);
    }

    pub fn take(&mut self, size: u64) -> Option<u64> {
        let &(found, start) = self.by_size.range((size, 0)..).next()?;
        self.remove(start, found);
        if found > size {
            self.insert(start + size, found - size);
        }
        Some(start)
    }

    pub fn largest(&self) -> u64 {
        self.by_size.last().map_or(0, |(size, _)| *size)
    }

    /// The start and size of each.
    pub fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.by_start.iter().map(|(start, size)| (*start, *size))
    }

    fn insert(&mut self, start: u64, size: u64) {
        self.by_start.insert(start, size);
        self.by_size.insert((size, start));
    }

    fn remove(&mut self, start: u64, size: u64) {
        self.by_start.remove(&start);
        self.by_size.remove(&(size, start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_taken_never_overlaps_and_all_of_it_joins_up_again() {
        let (mut random, mut ranges, mut taken) = (fastrand::Rng::with_seed(1), Ranges::default(), Vec::new());
        ranges.add(100, 1000);
        for _ in 0..5000 {
            let size = random.u64(1..60);
            match ranges.take(size) {
                Some(start) => {
                    assert!(taken.iter().all(|(other, length)| start + size <= *other || other + length <= start));
                    taken.push((start, size));
                }
                None => assert!(ranges.iter().all(|(_, found)| found < size)),
            }
            while !taken.is_empty() && random.u8(..100) < 48 {
                let (start, size) = taken.swap_remove(random.usize(..taken.len()));
                ranges.add(start, size);
            }
        }
        taken.into_iter().for_each(|(start, size)| ranges.add(start, size));
        assert_eq!(ranges.iter().collect::<Vec<_>>(), [(100, 1000)]);
    }
}
