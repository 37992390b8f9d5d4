//! Independent pieces of work on every core.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The results in the order of the items, or the error of the first item that has one. No item begins after an error.
pub fn map<I: Sync, T: Send, E: Send>(
    items: &[I],
    threads: usize,
    work: impl Fn(&I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|index| *index < items.len());
        let done = |index: usize| (index, work(&items[index]).inspect_err(|_| next.store(items.len(), Relaxed)));
        taken.map(done).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        // This thread works too, so one that the system refuses only costs time.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, worker).ok();
        let others: Vec<_> = (1..threads.min(items.len())).filter_map(spawn).collect();
        let mut results = worker();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn items_run_side_by_side_and_keep_their_order() {
        let (items, all_four) = ((0..40).collect::<Vec<u32>>(), Barrier::new(4));
        let doubled = map(&items, 4, |item| {
            all_four.wait();
            Ok::<_, ()>(item * 2)
        });
        assert_eq!(doubled, Ok(items.iter().map(|item| item * 2).collect()));
    }

    #[test]
    fn the_first_error_is_the_result_and_ends_the_work() {
        let (items, begun) = ((0..1000).collect::<Vec<u32>>(), AtomicUsize::new(0));
        let failed = map(&items, 4, |item| {
            begun.fetch_add(1, Relaxed);
            if *item < 7 { Ok(()) } else { Err(*item) }
        });
        assert_eq!(failed, Err(7));
        assert!(begun.into_inner() <= 11);
    }
}
