//! Reloads a policy when the content of its file changes.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{fs, io};

use notify::event::{AccessKind, AccessMode};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use serde::{Deserialize, Serialize};

use crate::loader::sha256;
use crate::{LoadError, Loader, WasmPolicy};

/// The wait after an event, so that the several events of one save cause one reload.
const DEBOUNCE: Duration = Duration::from_millis(10);
/// A file that does not load may be half-written: it is reported once it has stayed so for this long.
const SETTLE: Duration = Duration::from_millis(300);
/// How often the file is checked for changes that send no event, as on a network file system.
const POLL: Duration = Duration::from_secs(2);

/// A load that the machine hindered is tried again, after this many times as long as it took.
const RETRY_FACTOR: u32 = 4;

type Stamp = [i64; 5];
/// A policy and the content that it was loaded from.
type Loaded = Result<(WasmPolicy, Vec<u8>), LoadError>;

/// What in a file is no news.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    sha256: String,
    stamp: Option<Stamp>,
}

impl Baseline {
    pub fn content(sha256: &str) -> Self {
        Self { sha256: sha256.into(), stamp: None }
    }

    /// That content, and whatever the file holds now.
    pub fn present(path: &Path, sha256: &str) -> Self {
        Self { sha256: sha256.into(), stamp: stamp(path) }
    }
}

/// Watches until it is dropped.
pub struct Watcher {
    flags: Arc<Flags>,
    reloader: Thread,
}

#[derive(Default)]
struct Flags {
    stopped: AtomicBool,
    touched: AtomicBool,
}

impl Watcher {
    /// Calls `on_change`, on a thread of its own, once for each content that differs from the one
    /// before. The first is compared with the baseline.
    pub fn spawn(
        loader: Loader,
        path: PathBuf,
        Baseline { sha256: seen, stamp: known }: Baseline,
        on_change: impl FnMut(Loaded) + Send + 'static,
    ) -> io::Result<Self> {
        let flags = Arc::new(Flags::default());
        let reloader =
            Reloader { loader, path, flags: flags.clone(), seen, known, unreadable: false, retry_at: None, on_change };
        let reloader = crate::thread::spawn("cugate-reload", move || reloader.run())?.thread().clone();
        Ok(Self { flags, reloader })
    }
}

/// Takes no lock and waits for nothing, so it is safe at exit and in a forked child.
impl Drop for Watcher {
    fn drop(&mut self) {
        self.flags.stopped.store(true, Ordering::SeqCst);
        self.reloader.unpark();
    }
}

/// Changes whenever the file does, to within a tick of the file system's clock.
fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::metadata(path).ok()?;
    Some([file.dev() as i64, file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()])
}

struct Reloader<F> {
    loader: Loader,
    path: PathBuf,
    flags: Arc<Flags>,
    /// The hash of the last content that was reported, good or bad.
    seen: String,
    /// With this stamp, the file counts as seen.
    known: Option<Stamp>,
    /// When to load the seen content again, if the machine hindered that.
    retry_at: Option<Instant>,
    /// Whether the last report was that the file cannot be read.
    unreadable: bool,
    on_change: F,
}

impl<F: FnMut(Loaded)> Reloader<F> {
    fn run(mut self) {
        let (path, flags, reloader) = (self.path.clone(), self.flags.clone(), thread::current());
        // Without that thread, or without inotify, the poll still works.
        let listener = crate::thread::spawn("cugate-watch", move || listen(&path, &flags, &reloader));
        let wake_listener = || listener.iter().for_each(|listener| listener.thread().unpark());
        let (mut last, mut settled) = (None, false);
        while !self.flags.stopped.load(Ordering::SeqCst) {
            if !self.flags.touched.load(Ordering::SeqCst) {
                thread::park_timeout(POLL);
            }
            let touched = self.flags.touched.load(Ordering::SeqCst);
            if touched {
                thread::sleep(DEBOUNCE);
                self.flags.touched.store(false, Ordering::SeqCst);
            }
            let now = stamp(&self.path);
            if now != last {
                wake_listener();
            }
            // A second write within one tick leaves the stamp as it is, so each stamp is read twice.
            if touched || now != last || !settled || self.is_retry_due() {
                settled = self.check() && now == last && !touched;
                last = now;
            }
        }
        wake_listener();
    }

    /// Reports the file unless its content was reported last. False means that it changed meanwhile.
    fn check(&mut self) -> bool {
        let (before, began) = (stamp(&self.path), Instant::now());
        let read = self.loader.read(&self.path).map(|bytes| (sha256(&bytes), bytes));
        let is_known = self.known.take().is_some_and(|known| stamp(&self.path) == Some(known));
        let (hash, result) = match read {
            Ok((hash, _)) if is_known || (hash == self.seen && !self.is_retry_due()) => {
                (self.seen, self.unreadable) = (hash, false);
                return true;
            }
            Ok((hash, bytes)) => (Some(hash), self.loader.load_bytes(&bytes).map(|policy| (policy, bytes))),
            Err(_) if self.unreadable => return true,
            Err(error) => (None, Err(error)),
        };
        let retry_at = Instant::now() + began.elapsed() * RETRY_FACTOR;
        if result.is_err() && !self.stays(before) {
            self.flags.touched.store(true, Ordering::SeqCst);
            return false;
        }
        self.unreadable = hash.is_none();
        let mut is_news = true;
        if let Some(hash) = hash {
            self.retry_at = result.as_ref().is_err_and(LoadError::may_pass).then_some(retry_at);
            is_news = hash != self.seen || self.retry_at.is_none();
            self.seen = hash;
        }
        if is_news && !self.flags.stopped.load(Ordering::SeqCst) {
            (self.on_change)(result);
        }
        true
    }

    fn is_retry_due(&self) -> bool {
        self.retry_at.is_some_and(|at| at <= Instant::now())
    }

    /// Whether the file keeps this stamp for [`SETTLE`].
    fn stays(&self, before: Option<Stamp>) -> bool {
        (0..SETTLE.as_millis() / DEBOUNCE.as_millis()).all(|_| {
            thread::sleep(DEBOUNCE);
            stamp(&self.path) == before
        })
    }
}

/// Owns the inotify watches, and renews them whenever it is woken: a link may lead elsewhere by then,
/// or a folder be a new one.
fn listen(path: &Path, flags: &Arc<Flags>, reloader: &Thread) {
    // The application may close and reuse any descriptor in its table, and notify would then read from
    // the application's file.
    // SAFETY: this thread is new, and uses only what it opens from here on.
    unsafe { crate::thread::leave_descriptors() };
    let touch = {
        let (flags, reloader) = (flags.clone(), reloader.clone());
        move || {
            flags.touched.store(true, Ordering::SeqCst);
            reloader.unpark();
        }
    };
    let (mut _watcher, mut watched) = (None, BTreeSet::new());
    while !flags.stopped.load(Ordering::SeqCst) {
        let files = [Some(path.to_owned()), fs::canonicalize(path).ok()].into_iter().flatten();
        let with_folder = |file: PathBuf| Some((fs::metadata(file.parent()?).ok()?.ino(), file));
        let wanted: BTreeSet<_> = files.filter_map(with_folder).collect();
        if wanted != watched {
            _watcher = watch(wanted.iter().map(|(_, file)| file.clone()).collect(), touch.clone()).ok();
            watched = wanted;
            // The file may have changed before the watch began.
            touch();
        }
        thread::park();
    }
}

/// Watches the files' folders, since a save by rename replaces the file itself.
fn watch(files: Vec<PathBuf>, touch: impl Fn() + Send + 'static) -> notify::Result<RecommendedWatcher> {
    let names: Vec<_> = files.iter().filter_map(|file| file.file_name()).map(ToOwned::to_owned).collect();
    // Kubernetes updates a volume by repointing the link `..data`.
    let concerns =
        move |path: &PathBuf| path.file_name().is_some_and(|name| name == "..data" || names.iter().any(|n| n == name));
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        let Ok(event) = event else { return };
        let only_read = matches!(event.kind, EventKind::Access(kind) if kind != AccessKind::Close(AccessMode::Write));
        if event.need_rescan() || (!only_read && event.paths.iter().any(&concerns)) {
            touch();
        }
    })?;
    for folder in files.iter().filter_map(|file| file.parent()) {
        watcher.watch(folder, RecursiveMode::NonRecursive)?;
    }
    Ok(watcher)
}
