//! The thread that watches busy queues. It sleeps for good while there are none.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use cugate_core::MILLISECOND;
use cugate_ipc::futex::Bell;
use cugate_ipc::now;

use crate::guard::{self, lock};
use crate::queue::Queue;
use crate::session::Session;

#[derive(Default)]
pub struct Monitor {
    /// Every queue with work in flight, and some that had lately.
    watched: Mutex<Vec<Arc<Queue>>>,
    /// Ends a sleep for good, and a sleep between two rounds.
    needed: Signal,
    hurried: Signal,
}

#[derive(Default)]
struct Signal {
    raised: AtomicBool,
    bell: Bell,
}

impl Signal {
    fn raise(&self) {
        self.raised.store(true, SeqCst);
        self.bell.ring();
    }

    fn wait(&self, deadline: Option<u64>) {
        self.bell.wait(deadline, || self.raised.swap(false, SeqCst));
    }
}

impl Monitor {
    pub fn watch(&self, queue: Arc<Queue>) {
        lock(&self.watched).push(queue);
        self.wake();
    }

    pub fn watched(&self) -> Vec<Arc<Queue>> {
        lock(&self.watched).clone()
    }

    /// There will be a round within a tick.
    pub fn wake(&self) {
        self.needed.raise();
    }

    /// There will be a round at once if any queue is watched.
    pub fn hurry(&self) {
        self.hurried.raise();
    }

    /// A last round on the calling thread.
    pub fn look_once(&self) {
        self.watched().iter().for_each(|queue| queue.look(true));
    }

    pub fn run(session: &'static Session) {
        let monitor = &session.monitor;
        while !session.is_exiting() && !guard::is_bypassed() {
            let mut pause = None;
            let mut soonest = |time| pause = Some(pause.map_or(time, |pause: u64| pause.min(time)));
            for queue in monitor.watched() {
                match queue.visit() {
                    Some(time) => soonest(time),
                    None => {
                        // A launch may have added it again already, so only one entry goes.
                        let mut watched = lock(&monitor.watched);
                        let index = watched.iter().position(|other| Arc::ptr_eq(other, &queue));
                        index.map(|index| watched.swap_remove(index));
                    }
                }
            }
            session.links().filter(|link| link.catch_up()).for_each(|_| soonest(MILLISECOND));
            match pause {
                Some(pause) => monitor.hurried.wait(Some(now() + pause)),
                None => monitor.needed.wait(None),
            }
        }
    }
}
