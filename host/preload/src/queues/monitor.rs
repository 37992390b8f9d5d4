//! The thread that visits busy queues, and sleeps while there are none.
//!
//! A driver call from this thread slows down a thread that is launching. So while the program launches, the monitor
//! only offers each look that is due, and the next thread to finish a launch takes it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cugate_core::pacer::Visit;
use cugate_core::{MICROSECOND, MILLISECOND, Nanos};
use cugate_ipc::now;

use super::queue::Queue;
use crate::link::gpus::Links;
use crate::process::guard::lock;
use crate::process::state::Process;

/// If no launch has taken an offer after this long, the launches have stopped.
const OFFER_LASTS: Nanos = 500 * MICROSECOND;

struct Offer {
    queue: Arc<Queue>,
    tail: bool,
}

pub struct Monitor {
    process: &'static Process,
    /// Whether `offers` has any. Every launch reads it.
    has_offers: AtomicBool,
    offers: Mutex<Vec<Offer>>,
    /// Every queue with work in flight, and some that had lately.
    watched: Mutex<Vec<Arc<Queue>>>,
}

impl Monitor {
    pub fn new(process: &'static Process) -> Self {
        Self { process, has_offers: AtomicBool::new(false), offers: Mutex::default(), watched: Mutex::default() }
    }

    pub(super) fn watch(&self, queue: Arc<Queue>) {
        lock(&self.watched).push(queue);
        self.process.wakeup.needed.raise();
    }

    pub(super) fn watched(&self) -> Vec<Arc<Queue>> {
        lock(&self.watched).clone()
    }

    fn unwatch(&self, queue: &Arc<Queue>) {
        // A launch may have added it again already, so only one entry goes.
        let mut watched = lock(&self.watched);
        let index = watched.iter().position(|other| Arc::ptr_eq(other, queue));
        index.map(|index| watched.swap_remove(index));
    }

    /// Looks at every queue, on the calling thread.
    pub fn look_at_all(&self) {
        self.watched().iter().for_each(|queue| queue.look(true));
    }

    /// Makes one look that is on offer, if any is. One at a time keeps each launch short.
    #[inline]
    pub(super) fn take_offer(&self) -> bool {
        self.has_offers.load(Relaxed) && self.take_next_offer()
    }

    #[cold]
    fn take_next_offer(&self) -> bool {
        let mut offers = lock(&self.offers);
        let offer = offers.pop();
        self.has_offers.store(!offers.is_empty(), Relaxed);
        drop(offers);
        offer.map(|Offer { queue, tail }| queue.look(tail)).is_some()
    }

    fn offer(&self, offer: Offer) {
        let mut offers = lock(&self.offers);
        offers.push(offer);
        self.has_offers.store(true, Relaxed);
    }

    /// `each_round` is for others who need a thread now and then.
    pub fn run(&self, links: &Links, each_round: impl Fn()) {
        let (wakeup, mut hurried, mut offers_end) = (&self.process.wakeup, false, None);
        while self.process.is_scheduled() {
            if offers_end.take_if(|end| now() >= *end).is_some() {
                while self.take_offer() {}
            }
            let watched = self.watched();
            let launching = watched.iter().any(|queue| queue.state().pacer.is_launching());
            let next_visit = watched.iter().filter_map(|queue| self.visit(queue, hurried, launching)).min();
            drop(watched);
            offers_end = self.has_offers.load(Relaxed).then(|| offers_end.unwrap_or_else(|| now() + OFFER_LASTS));
            each_round();
            let behind = links.all().filter(|link| link.catch_up()).count() > 0;
            hurried = match [next_visit, offers_end, behind.then(|| now() + MILLISECOND)].into_iter().flatten().min() {
                Some(next) => wakeup.hurried.wait(Some(next)),
                None => wakeup.needed.wait(None),
            };
        }
    }

    /// Gives the time of the next visit, or nothing if the queue has left the list.
    fn visit(&self, queue: &Arc<Queue>, hurried: bool, launching: bool) -> Option<Nanos> {
        let visit = queue.state().pacer.visit(now(), queue.orders(), hurried);
        match visit {
            Visit::NotDue => return Some(queue.state().pacer.visit_at()),
            Visit::Leave => {
                self.unwatch(queue);
                return None;
            }
            Visit::Rest => {}
            Visit::Look { tail, urgent: false } if launching => self.offer(Offer { queue: queue.clone(), tail }),
            Visit::Look { tail, .. } => queue.look(tail),
        }
        Some(queue.state().pacer.plan_visit(now(), queue.orders()))
    }
}
