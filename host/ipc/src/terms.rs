//! The part of a page that holds a client's [`Terms`].

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use cugate_core::residency::{Direction, Terms};

use crate::futex::Bell;

const OUT: u64 = 1;
const WAITS: u64 = 2;
const PARKED: u64 = 4;
const PREPARES: u64 = 8;
const SWAPPABLE: u64 = 16;
const CLEARING: u64 = 32;

#[derive(Default)]
#[repr(C)]
pub struct SharedTerms {
    /// The order above 32 bits, and the flags below. It is written last and read first, so an order has its room.
    word: AtomicU64,
    host_room: AtomicU64,
    reclaimable: AtomicU64,
    overflow: AtomicU64,
    patience: AtomicU64,
    refusals: AtomicU32,
    /// Rung after a change. The client rings it too, for anything else that those who wait for room should know.
    pub bell: Bell,
}

impl SharedTerms {
    pub fn set(&self, terms: Terms) {
        let Terms {
            is_swappable,
            order,
            direction,
            waits,
            refusals,
            parked,
            host_room,
            prepares,
            reclaimable,
            overflow,
            patience,
            clearing,
        } = terms;
        let flags = [
            (direction == Direction::Out, OUT),
            (waits, WAITS),
            (parked, PARKED),
            (prepares, PREPARES),
            (is_swappable, SWAPPABLE),
            (clearing, CLEARING),
        ];
        self.host_room.store(host_room, SeqCst);
        self.reclaimable.store(reclaimable, SeqCst);
        self.overflow.store(overflow, SeqCst);
        self.patience.store(patience, SeqCst);
        self.refusals.store(refusals, SeqCst);
        self.word
            .store(u64::from(order) << 32 | flags.iter().map(|&(on, flag)| u64::from(on) * flag).sum::<u64>(), SeqCst);
        self.bell.ring();
    }

    pub fn get(&self) -> Terms {
        let word = self.word.load(SeqCst);
        Terms {
            is_swappable: word & SWAPPABLE != 0,
            order: (word >> 32) as u32,
            direction: if word & OUT != 0 { Direction::Out } else { Direction::In },
            waits: word & WAITS != 0,
            refusals: self.refusals.load(SeqCst),
            parked: word & PARKED != 0,
            host_room: self.host_room.load(SeqCst),
            clearing: word & CLEARING != 0,
            prepares: word & PREPARES != 0,
            reclaimable: self.reclaimable.load(SeqCst),
            overflow: self.overflow.load(SeqCst),
            patience: self.patience.load(SeqCst),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_read_back_as_they_were_set() {
        let shared = SharedTerms::default();
        assert_eq!(shared.get(), Terms::default());
        for bits in 0..64 {
            let [out, waits, parked, prepares, is_swappable, clearing] =
                [1, 2, 4, 8, 16, 32].map(|bit| bits & bit != 0);
            let (order, direction) = (u32::MAX - bits, if out { Direction::Out } else { Direction::In });
            let terms = Terms {
                order,
                direction,
                waits,
                refusals: 7,
                parked,
                host_room: 8,
                prepares,
                clearing,
                reclaimable: 9,
                is_swappable,
                overflow: 10,
                patience: 11,
            };
            shared.set(terms);
            assert_eq!(shared.get(), terms);
        }
    }
}
