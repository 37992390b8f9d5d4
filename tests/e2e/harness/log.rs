//! The simulated GPU's own record of what ran. Its times are the model's, in nanoseconds.

use std::path::Path;

#[derive(Clone, Debug)]
pub struct Operation {
    pub pid: u32,
    pub gpu: u32,
    /// kernel, graph, node, copy, memset, event, wait, write or host.
    pub kind: String,
    pub submitted: u64,
    pub start: u64,
    pub end: u64,
    /// Its GPU time, which leaves out other processes' slices.
    pub busy: u64,
    /// For a gate, 1.
    pub argument: u64,
}

impl Operation {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.start < other.end && other.start < self.end
    }
}

pub fn read(path: &Path) -> Vec<Operation> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    let whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let mut operations: Vec<_> = whole_lines.map(parse).collect();
    operations.sort_by_key(|operation| operation.start);
    operations
}

fn parse(line: &str) -> Operation {
    let fields: Vec<_> = line.split('\t').collect();
    let number = |index: usize| fields[index].parse::<u64>().unwrap();
    assert_eq!(number(0), 1, "the version of {line:?}");
    Operation {
        pid: number(1) as u32,
        gpu: number(2) as u32,
        kind: fields[4].into(),
        submitted: number(5),
        start: number(6),
        end: number(7),
        busy: number(8),
        argument: number(9),
    }
}

pub fn gpu_time(operations: &[Operation], chosen: impl Fn(&Operation) -> bool) -> u64 {
    operations.iter().filter(|operation| chosen(operation)).map(|operation| operation.busy).sum()
}

/// The chosen operations' part of all GPU time.
pub fn share(operations: &[Operation], chosen: impl Fn(&Operation) -> bool) -> f64 {
    gpu_time(operations, chosen) as f64 / gpu_time(operations, |_| true) as f64
}
