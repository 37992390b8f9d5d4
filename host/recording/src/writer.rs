//! Takes what a recorder has gathered to its file.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use cugate_core::{remedy, text};
use cugate_trace::{Keep, Reservation};

use crate::frame::About;
use crate::lock;
use crate::recorder::Recorder;
use crate::store::{self, RECORDING, Store};

/// A recording that a user asks for.
#[derive(Clone)]
pub struct Order {
    pub path: PathBuf,
    pub about: About,
}

/// An order whose file is open and locked. An earlier recording in it is still whole.
pub struct Reserved {
    order: Order,
    file: File,
    news: Option<String>,
}

impl Reserved {
    /// The bound on the file.
    pub fn size(&self) -> u64 {
        self.order.about.size
    }
}

impl Order {
    pub fn reserve(self, keep: Keep) -> io::Result<Reserved> {
        let refusal = |cause| io::Error::other(unwritable(&self.path, &cause));
        let Reservation { path, news, lock } = RECORDING.reserve(&self.path, keep).map_err(refusal)?;
        let file = store::open(&path, lock).map_err(refusal)?;
        Ok(Reserved { order: Self { path, about: self.about }, file, news })
    }
}

/// It starts no thread: its owner runs [`Self::flusher`] on one.
pub struct Writer {
    path: PathBuf,
    recorder: Recorder,
    tell: Box<dyn Fn(String) + Send + Sync>,
    /// Empty once it is finished.
    store: Mutex<Option<Store>>,
}

fn unwritable(path: &Path, cause: &io::Error) -> String {
    format!("cannot write the recording {}: {cause}; {}", text::path(path), remedy::for_output(cause))
}

impl Writer {
    /// `tell` gets what the user should know: where an earlier file went, and the first failure to write.
    pub fn start(reserved: Reserved, tell: impl Fn(String) + Send + Sync + 'static) -> io::Result<Arc<Self>> {
        let Reserved { order: Order { path, about }, file, news } = reserved;
        news.into_iter().for_each(&tell);
        let recorder = Recorder::new(0, about.size);
        let store = Store::create(&path, file, about).map_err(|cause| io::Error::other(unwritable(&path, &cause)))?;
        Ok(Arc::new(Self { path, recorder, tell: Box::new(tell), store: Mutex::new(Some(store)) }))
    }

    pub fn recorder(&self) -> Recorder {
        self.recorder.clone()
    }

    /// A loop that flushes until the writer is finished or dropped.
    pub fn flusher(self: &Arc<Self>) -> impl FnOnce() + Send + 'static {
        let (writer, recorder) = (Arc::downgrade(self), self.recorder());
        move || {
            while writer.upgrade().is_some_and(|writer| writer.flush()) {
                recorder.wait();
            }
        }
    }

    /// False once it is finished.
    pub fn flush(&self) -> bool {
        lock(&self.store).as_mut().map(|store| self.flush_to(store)).is_some()
    }

    fn flush_to(&self, store: &mut Store) {
        let (batch, before) = (self.recorder.take(), (store.thinnings, store.losses.inputs));
        for block in &batch.blocks {
            store.append(block).unwrap_or_else(|cause| self.fail(store, &cause));
        }
        if batch.dropped > 0 {
            store.losses.inputs += batch.dropped;
            self.fail(store, &io::Error::other("its disk is too slow"));
        }
        if before != (store.thinnings, store.losses.inputs) {
            self.recorder.break_off();
        }
    }

    fn fail(&self, store: &mut Store, cause: &io::Error) {
        if store.losses.failure.is_none() {
            (self.tell)(format!("scheduling goes on, but inputs are being lost: {}", unwritable(&self.path, cause)));
            store.note_failure(cause);
        }
    }

    /// Flushes, and marks the file as finished. It is an error if anything but the bound has made it lose inputs.
    pub fn finish(&self) -> io::Result<()> {
        let Some(mut store) = lock(&self.store).take() else { return Ok(()) };
        self.flush_to(&mut store);
        store.finish().unwrap_or_else(|cause| self.fail(&mut store, &cause));
        let Some(cause) = store.losses.failure else { return Ok(()) };
        Err(io::Error::other(format!("the recording {} is incomplete: {cause}", text::path(&self.path))))
    }
}
