//! The thread that writes the runtime folder, and puts back whatever is deleted from it.

use std::io;
use std::os::unix::net::UnixListener;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use cugate_ipc::control;
use cugate_ipc::message::Command;
use cugate_ipc::runtime::Runtime;

use crate::error::Error;
use crate::folder::Folder;
use crate::store::{Snapshot, Stored};

/// A loss is mended at the second look that finds it, so that `rm -r` can finish.
const LOOK_PERIOD: Duration = Duration::from_millis(150);
/// A write that failed is tried again after this many looks.
const LOOKS_TO_RETRY: u32 = 10;

pub enum News {
    /// The snapshot of this number has been written, or why not.
    Stored(u64, Option<String>),
    /// It takes the place of the one whose socket was deleted.
    Listener(UnixListener),
    /// It takes the folder back from an automatic arbiter whose policy somebody had changed.
    Discarded,
    /// Another arbiter has the folder now, and stays.
    Displaced(Error),
}

pub struct Caretaker {
    snapshots: mpsc::Sender<(u64, Snapshot)>,
    thread: JoinHandle<()>,
}

impl Caretaker {
    pub fn start(folder: Folder, automatic: bool, tell: impl Fn(News) + Send + 'static) -> io::Result<Self> {
        let (snapshots, received) = mpsc::channel();
        Ok(Self {
            snapshots,
            thread: cugate_wasm::spawn("cugate-folder", move || tend(folder, automatic, &received, tell))?,
        })
    }

    pub fn store(&self, number: u64, snapshot: Snapshot) {
        let _ = self.snapshots.send((number, snapshot));
    }

    /// Waits for the last write, and gives up the folder.
    pub fn finish(self) {
        drop(self.snapshots);
        let _ = self.thread.join();
    }
}

fn tend(mut folder: Folder, automatic: bool, snapshots: &mpsc::Receiver<(u64, Snapshot)>, tell: impl Fn(News)) {
    let (mut latest, mut failed, mut looks) = (None, false, 0);
    loop {
        let fresh = match snapshots.recv_timeout(LOOK_PERIOD) {
            Ok(snapshot) => snapshots.try_iter().last().or(Some(snapshot)),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        let is_fresh = fresh.is_some();
        latest = fresh.or(latest);
        let is_stored = !failed && latest.as_ref().is_none_or(|(_, snapshot)| snapshot.is_in(&folder.place()));
        looks = if is_stored && folder.is_whole() { 0 } else { looks + 1 };
        if !is_fresh && looks < if failed && folder.is_whole() { LOOKS_TO_RETRY } else { 2 } {
            continue;
        }
        looks = 0;
        if !folder.is_whole() {
            match folder.mend() {
                Ok(listener) => tell(News::Listener(listener)),
                Err(taken @ Error::AlreadyRunning(_)) => {
                    let has_requests = |stored: Stored| stored.history.terms().iter().any(|term| term.user.is_some());
                    match Stored::read(&folder.path).is_ok_and(has_requests) {
                        true if automatic => return tell(News::Displaced(taken)),
                        true => tell(News::Discarded),
                        false => {}
                    }
                    match control::send(&Runtime::at(&folder.path), Command::MakeWay) {
                        Err(control::Error::Refused(_)) => return tell(News::Displaced(taken)),
                        _ => reclaim(&mut folder).into_iter().for_each(|listener| tell(News::Listener(listener))),
                    }
                }
                Err(_) => {}
            }
        }
        if let Some((number, snapshot)) = &latest {
            let failure = snapshot.write(&folder.place()).err().map(|cause| {
                let path = cugate_core::text::path(&folder.path);
                format!("cannot store the choice of policy in {path}: {cause}; it ends with this arbiter, unless that is mended")
            });
            failed = failure.is_some();
            tell(News::Stored(*number, failure));
        }
    }
}

/// Takes the folder as soon as an automatic arbiter has left it, ahead of the next one that its jobs would start.
fn reclaim(folder: &mut Folder) -> Option<UnixListener> {
    (0..100).find_map(|_| folder.mend().map_err(|_| std::thread::sleep(Duration::from_millis(10))).ok())
}
