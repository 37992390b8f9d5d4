//! What all layers share in one process: its settings, its job's ledger, its trace and its recording.

use std::io;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use cugate_core::{Attributes, remedy, text};
use cugate_ipc::ledger::{Counter, Ledger};
use cugate_recording::Courier;
use cugate_trace::Writer;

use super::guard;
use super::say::say;
use super::settings::Settings;
use super::threads;
use super::wakeup::Wakeup;

pub struct Process {
    pub settings: Settings,
    /// As last changed through the arbiter.
    pub attributes: Mutex<Attributes>,
    pub ledger: Ledger,
    pub trace: Option<Writer>,
    pub courier: Option<Courier>,
    pub wakeup: Wakeup,
    exiting: AtomicBool,
}

impl Process {
    pub fn new(settings: Settings) -> Result<Self, String> {
        settings.ignored.iter().for_each(|(name, why)| say(format_args!("{name} is ignored: {why}")));
        let ledger = settings.job.join().map_err(|error| format!("cannot make shared memory: {error}"))?;
        ledger.add(0, Counter::Processes, 1);
        let open = |path| Writer::append(path).map_err(|error| trace_failure(&ledger, path, &error).map(say)).ok();
        let trace = settings.trace.as_deref().and_then(open);
        let attributes = Mutex::new(settings.attributes.clone());
        let courier = settings.collector.as_deref().and_then(Courier::new);
        Ok(Self {
            settings,
            attributes,
            ledger,
            trace,
            courier,
            wakeup: Wakeup::default(),
            exiting: AtomicBool::new(false),
        })
    }

    #[inline]
    pub fn count(&self, counter: Counter, amount: u64) {
        self.ledger.add(threads::id(), counter, amount);
    }

    pub fn begin_exit(&self) {
        self.exiting.store(true, SeqCst);
    }

    /// Once it is, launches are only counted.
    #[inline]
    pub fn is_exiting(&self) -> bool {
        self.exiting.load(SeqCst)
    }

    /// False from the exit or a panic on. Helper threads then end, and no gate closes again.
    pub fn is_scheduled(&self) -> bool {
        !self.is_exiting() && !guard::is_bypassed()
    }

    /// Gives what the user is to be told, once in the process.
    #[must_use]
    pub fn flush_recording(&self) -> Option<String> {
        static TOLD: AtomicBool = AtomicBool::new(false);
        let courier = self.courier.as_ref()?;
        let error = cugate_quiet::without_signals(|| courier.flush()).err().filter(|_| !TOLD.swap(true, SeqCst))?;
        Some(format!("the program runs on, but its recording is losing inputs: cannot reach `cugate run`: {error}"))
    }

    /// Gives what the user is to be told.
    #[must_use]
    pub fn flush_trace(&self) -> Option<String> {
        let (trace, path) = self.trace.as_ref().zip(self.settings.trace.as_ref())?;
        trace_failure(&self.ledger, path, &cugate_quiet::without_signals(|| trace.flush()).err()?)
    }
}

/// The user is told once in the job.
fn trace_failure(ledger: &Ledger, path: &Path, error: &io::Error) -> Option<String> {
    let (path, remedy) = (text::path(path), remedy::for_output(error));
    let complaint = || format!("the program runs on, but its trace {path} is losing records: {error}; {remedy}");
    ledger.is_first(Counter::TraceFailures).then(complaint)
}
