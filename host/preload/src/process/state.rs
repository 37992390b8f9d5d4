//! What all layers share in one process: its settings, its job's ledger and its trace.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use cugate_core::Attributes;
use cugate_ipc::ledger::{Counter, Ledger};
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
    pub wakeup: Wakeup,
    exiting: AtomicBool,
}

impl Process {
    pub fn new(settings: Settings) -> Result<Self, String> {
        settings.ignored.iter().for_each(|(name, why)| say(format_args!("{name} is ignored: {why}")));
        let ledger = settings.job.join().map_err(|error| format!("cannot make shared memory: {error}"))?;
        ledger.add(0, Counter::Processes, 1);
        let trace = settings.trace.as_ref().and_then(|path| {
            Writer::append(path).map_err(|error| say(format_args!("this process is not traced: {error}"))).ok()
        });
        let attributes = Mutex::new(settings.attributes.clone());
        Ok(Self { settings, attributes, ledger, trace, wakeup: Wakeup::default(), exiting: AtomicBool::new(false) })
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

    pub fn flush_trace(&self) {
        // What cannot be written counts as dropped in the next flush.
        let _ = self.trace.as_ref().map(Writer::flush);
    }
}
