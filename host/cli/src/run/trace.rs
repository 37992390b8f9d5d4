//! `--trace`: the file that the job's processes append to.

use std::path::{self, Path, PathBuf};

use cugate_core::text;
use cugate_ipc::ledger::{Counter, Ledger};
use cugate_quiet::say;
use cugate_trace::{Keep, Reservation, Writer};

use crate::output::unwritable;

pub struct TraceFile {
    /// Absolute.
    pub path: PathBuf,
    _reservation: Reservation,
}

impl TraceFile {
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        let create = || {
            let reservation = cugate_trace::reserve(path, Keep::Unfinished)?;
            reservation.news.iter().for_each(say);
            Writer::create(&reservation.path)?;
            Ok(Self { path: path::absolute(&reservation.path)?, _reservation: reservation })
        };
        create().map_err(|cause| unwritable("trace", path, &cause))
    }

    /// Says whether it is cut, and if so tells the user.
    pub fn finish(self, ledger: &Ledger) -> bool {
        let finish = || {
            // A process may have been unable to write even that. If we are too, the trace stays unfinished.
            if ledger.total(Counter::TraceFailures) > 0 {
                cugate_trace::mark_cut(&self.path, "a process could not write to it")?;
            }
            cugate_trace::finish(&self.path)
        };
        match finish() {
            Ok(false) => return false,
            Ok(true) => say(format_args!("the trace {} is cut; `cugate report` says why", text::path(&self.path))),
            Err(cause) => say(unwritable("end of the trace", &self.path, &cause)),
        }
        true
    }
}
