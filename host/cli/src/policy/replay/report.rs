//! What a replay found, as `--json` gives it.

use cugate_core::{Nanos, Pairs, Placement, Policy};
use cugate_recording::{Decided, Failure, Head, Part, Parting, Recording, Replayed, Step};
use serde::{Serialize, Serializer};
use serde_json::Value;

fn as_object<S: Serializer>(pairs: &Pairs, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Parted,
    Faulted,
}

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub verdict: Verdict,
    pub recording: RecordingReport,
    pub policies: Vec<PolicyReport>,
    pub instances: Vec<InstanceReport>,
}

#[derive(Serialize)]
pub struct RecordingReport {
    pub release: String,
    pub command: String,
    pub bound_bytes: u64,
    pub finished: bool,
    pub instances: usize,
    pub inputs_left_out: u64,
    pub faults_left_out: u64,
    pub failure: Option<String>,
}

#[derive(Serialize)]
pub struct PolicyReport {
    /// As it was given.
    pub policy: String,
    name: String,
    pub sha256: String,
}

#[derive(Serialize)]
pub struct InstanceReport {
    pub number: usize,
    pub policy: String,
    pub sha256: String,
    pub gpu: String,
    placement: Placement,
    pub started_unix: u64,
    #[serde(serialize_with = "as_object")]
    pub settings: Pairs,
    pub parts: Vec<PartReport>,
}

#[derive(Serialize)]
pub struct PartReport {
    pub exact: bool,
    pub first_input: u64,
    pub last_input: u64,
    pub duration_ns: Nanos,
    pub compared: bool,
    pub parting: Option<PartingReport>,
    pub recorded_fault: Option<FaultReport>,
    /// For each policy.
    pub faults: Vec<Option<FaultReport>>,
}

#[derive(Serialize)]
pub struct InputReport {
    /// Nothing in a briefing.
    pub number: Option<u64>,
    pub at_ns: Nanos,
    pub hook: &'static str,
    pub arguments: Value,
}

#[derive(Serialize)]
pub struct PartingReport {
    pub inputs: Vec<InputReport>,
    /// Of the two policies, or of the recording and the one.
    pub decisions: [Decided; 2],
}

#[derive(Serialize)]
pub struct FaultReport {
    pub inputs: Vec<InputReport>,
    pub message: String,
}

impl Report {
    pub fn new(recording: &Recording, policies: Vec<PolicyReport>, instances: Vec<InstanceReport>) -> Self {
        let Recording { about, losses, finished, .. } = recording;
        let recording = RecordingReport {
            release: about.release.clone(),
            command: about.command.clone(),
            bound_bytes: about.size,
            finished: *finished,
            instances: recording.instances.len(),
            inputs_left_out: losses.inputs,
            faults_left_out: losses.faults,
            failure: losses.failure.clone(),
        };
        let mut report = Self { version: 1, verdict: Verdict::Ok, recording, policies, instances };
        if report.parts().any(|part| part.faults.iter().any(Option::is_some)) {
            report.verdict = Verdict::Faulted;
        } else if report.parts().any(|part| part.parting.is_some()) {
            report.verdict = Verdict::Parted;
        }
        report
    }

    pub fn parts(&self) -> impl Iterator<Item = &PartReport> {
        self.instances.iter().flat_map(|instance| &instance.parts)
    }

    /// How many the chosen parts have.
    pub fn inputs(&self, is_chosen: impl Fn(&PartReport) -> bool) -> u64 {
        let parts = self.parts().filter(|part| is_chosen(part));
        parts.fold(0, |sum, part| sum.saturating_add(part.last_input.saturating_sub(part.first_input - 1)))
    }
}

impl PolicyReport {
    pub fn new(typed: &str, policy: &dyn Policy) -> Self {
        Self { policy: typed.into(), name: policy.description().name.clone(), sha256: policy.sha256().into() }
    }
}

impl InstanceReport {
    pub fn new(number: usize, head: &Head, parts: Vec<PartReport>) -> Self {
        let Head { policy, sha256, date, setup, .. } = head.clone();
        let (gpu, placement, settings) = (setup.device.uuid, setup.placement, setup.settings);
        Self { number, policy, sha256, gpu, placement, started_unix: date, settings, parts }
    }
}

fn inputs(steps: Vec<Step>) -> Vec<InputReport> {
    let report = |Step { at, input, recorded }| InputReport {
        number: recorded.map(|(number, _)| number),
        at_ns: at,
        hook: input.name(),
        arguments: input.arguments(),
    };
    steps.into_iter().map(report).collect()
}

impl PartReport {
    pub fn new(part: &Part, replayed: Replayed, compares: bool) -> Self {
        let fault = |Failure { steps, message }| FaultReport { inputs: inputs(steps), message };
        let parting = |Parting { steps, decisions }| PartingReport { inputs: inputs(steps), decisions };
        Self {
            exact: part.is_exact(),
            first_input: part.before.saturating_add(1),
            last_input: part.before.saturating_add(part.inputs),
            duration_ns: replayed.span.map_or(0, |(first, last)| last.saturating_sub(first)),
            compared: compares && replayed.compared,
            parting: replayed.parting.filter(|_| compares).map(parting),
            recorded_fault: replayed.recorded_fault.map(fault),
            faults: replayed.faults.into_iter().map(|failure| failure.map(fault)).collect(),
        }
    }
}
