//! `--summary`.

use std::path::Path;

use anyhow::ensure;
use cugate_ipc::ledger::{Counter, Ledger};
use serde_json::Value;

use crate::json;
use crate::output::{Kind, Output};

const SUMMARY: Kind = Kind {
    name: "summary",
    matches: |head| {
        let has_keys = |summary: Value| ["version", "launches", "processes"].iter().all(|key| summary[key].is_u64());
        serde_json::from_slice(head).is_ok_and(has_keys)
    },
};
/// More than a summary's bytes.
const ROOM: u64 = 1024;

/// The summary's file. It is opened before the run, so that a bad path is found before the work is done.
pub struct SummaryFile(Output);

impl SummaryFile {
    pub fn open(path: &Path, trace: Option<&Path>) -> anyhow::Result<Self> {
        let output = Output::open(path, &SUMMARY)?;
        ensure!(!trace.is_some_and(|trace| output.is_at(trace)), "--summary and --trace name one file; give two");
        Ok(Self(output))
    }

    /// Drops an earlier run's summary, and keeps room for this one's.
    pub fn clear(&self) -> anyhow::Result<()> {
        self.0.clear(ROOM)
    }

    pub fn write(self, ledger: &Ledger, trace_cut: bool) -> anyhow::Result<()> {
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
            "trace_cut": trace_cut,
        });
        self.0.write(&(json::pretty(&summary)? + "\n"))
    }
}
