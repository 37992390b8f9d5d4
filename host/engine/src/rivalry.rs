//! Tells each client until when another could run beside it. Only a timing from before then can hold a time slice.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cugate_core::{ClientId, Nanos};
use cugate_ipc::page::SharedPage;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Rivalry {
    /// Those with work and an open gate.
    running: FxHashMap<ClientId, Arc<SharedPage>>,
    /// The last to stop. Its last kernel may still be running.
    last: Option<(ClientId, Arc<SharedPage>)>,
}

impl Rivalry {
    pub fn set(&mut self, now: Nanos, client: ClientId, page: &Arc<SharedPage>, running: bool) {
        let stamp = |other: &SharedPage, until| [page, other].map(|page| page.contested_until.store(until, Relaxed));
        if running && !self.running.contains_key(&client) {
            if let Some((_, last)) = self.last.take().filter(|(last, _)| *last != client && self.running.is_empty()) {
                stamp(&last, now);
            } else if let Some(other) = self.running.values().next() {
                // If there are several, the rest know already.
                stamp(other, Nanos::MAX);
            }
            self.running.insert(client, page.clone());
        } else if !running && let Some(own) = self.running.remove(&client) {
            if let Some(other) = self.running.values().next() {
                stamp(if self.running.len() == 1 { other } else { page }, now);
            }
            self.last = Some((client, own));
        }
    }

    pub fn remove(&mut self, now: Nanos, client: ClientId, page: &Arc<SharedPage>) {
        self.set(now, client, page, false);
        self.last.take_if(|(last, _)| *last == client);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clients_learn_of_overlaps_and_of_changes_of_turn() {
        const STILL: Nanos = Nanos::MAX;
        let pages = [(); 3].map(|()| Arc::new(SharedPage::create("test").unwrap().0));
        let mut rivalry = Rivalry::default();
        for (now, (client, running, expected)) in (1..).zip([
            (0, true, [0, 0, 0]),
            (0, false, [0, 0, 0]),
            (0, true, [0, 0, 0]),
            (0, false, [0, 0, 0]),
            (1, true, [5, 5, 0]),
            (2, true, [5, STILL, STILL]),
            (0, true, [STILL; 3]),
            (1, false, [STILL, 8, STILL]),
            (0, false, [9, 8, 9]),
        ]) {
            rivalry.set(now, client, &pages[client as usize], running);
            assert_eq!(pages.each_ref().map(|page| page.contested_until.load(Relaxed)), expected, "at {now}");
        }
    }
}
