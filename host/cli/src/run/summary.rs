//! `--summary`.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Context;
use cugate_ipc::ledger::{Counter, Ledger};

use crate::json;

/// The summary's file. It is opened before the run, so that a bad path is found before the work is done.
pub struct SummaryFile(File);

impl SummaryFile {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let unwritable =
            || format!("cannot write the summary {} (give a path in a folder that you can write)", path.display());
        // `/dev/stdout` may stand for a file that already has output in it.
        let is_stream = path.starts_with("/dev") && !path.starts_with("/dev/shm");
        File::options()
            .create(true)
            .write(true)
            .append(is_stream)
            .truncate(!is_stream)
            .open(path)
            .map(Self)
            .with_context(unwritable)
    }

    pub fn write(mut self, ledger: &Ledger) -> anyhow::Result<()> {
        let total = |counter| ledger.total(counter);
        let summary = serde_json::json!({
            "version": 1,
            "launches": total(Counter::Kernels).saturating_add(total(Counter::Graphs)),
            "kernels": total(Counter::Kernels),
            "graphs": total(Counter::Graphs),
            "ungated_graphs": total(Counter::UngatedGraphs),
            "copies": total(Counter::Copies),
            "memsets": total(Counter::Memsets),
            "held": total(Counter::Held),
            "gates": total(Counter::Gates),
            "gpu_time_ns": total(Counter::GpuTime),
            "reloads": total(Counter::Reloads),
            "policy_faults": total(Counter::PolicyFaults),
            "watchdog_hits": total(Counter::WatchdogHits),
            "processes": total(Counter::Processes),
        });
        writeln!(self.0, "{}", json::pretty(&summary)?).context("cannot write the summary")
    }
}
