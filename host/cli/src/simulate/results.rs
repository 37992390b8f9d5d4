//! What a comparison found.

use cugate_core::{Nanos, Pairs};
use cugate_simulate::{Outcome, StreamOutcome, Verdict};

use super::variants::Variant;

pub struct Results {
    pub about: String,
    pub duration: Nanos,
    pub seeds: Vec<u64>,
    /// The streams, for each seed.
    pub alone: Vec<Vec<StreamOutcome>>,
    pub rows: Vec<Row>,
}

/// One variant, on every seed.
pub struct Row {
    pub variant: Variant,
    /// The policy as it was given.
    pub typed: String,
    pub name: String,
    pub sha256: String,
    /// Every declared setting.
    pub settings: Pairs,
    pub runs: Vec<Outcome>,
    /// The expectations that each run missed. Absent if the scenario has none.
    pub misses: Option<Vec<Vec<Verdict>>>,
}

impl Results {
    pub fn alone(&self, stream: usize) -> impl Iterator<Item = &StreamOutcome> + Clone {
        self.alone.iter().map(move |streams| &streams[stream])
    }

    /// Names the seed with this index, if there are several.
    pub fn with_seed(&self, index: usize) -> String {
        if self.seeds.len() > 1 { format!(" with seed {}", self.seeds[index]) } else { String::new() }
    }
}

impl Row {
    /// The index of the first seed on which the policy was ejected.
    pub fn ejected(&self) -> Option<usize> {
        self.runs.iter().position(|run| run.ejected)
    }

    /// The index of the seed whose log and timeline are shown.
    pub fn shown(&self) -> usize {
        let is_troubled = |run: &Outcome| run.faults + run.watchdog_hits > 0;
        self.ejected().or(self.runs.iter().position(is_troubled)).unwrap_or(0)
    }

    pub fn label(&self) -> String {
        self.variant.label(&self.typed)
    }

    pub fn marked_label(&self) -> String {
        self.label() + if self.ejected().is_some() { " (ejected)" } else { "" }
    }

    /// The runs whose figures are the policy's. After an ejection they are those of an unscheduled GPU.
    pub fn counted(&self) -> &[Outcome] {
        if self.ejected().is_some() { &[] } else { &self.runs }
    }

    pub fn stream(&self, stream: usize) -> impl Iterator<Item = &StreamOutcome> + Clone {
        self.counted().iter().map(move |run| &run.streams[stream])
    }
}
