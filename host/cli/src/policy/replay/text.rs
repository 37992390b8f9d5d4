//! What a replay found, for a terminal. Only the first parting and each policy's first fault are shown in full.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use cugate_core::Action;
use cugate_core::text::{block, clip, line};
use cugate_core::units::show_duration;
use cugate_recording::Decided;
use serde_json::{Value, json};

use super::report::*;
use crate::table;
use crate::words::{abridged, moment};

const DURATIONS: [&str; 5] = ["delay", "estimate", "gpu_time", "time", "took"];
/// The arguments that are shown first.
const FIRST: [&str; 5] = ["id", "job", "queue", "token", "name"];
const MAX_VALUE: usize = 60;
const MAX_ACTIONS: usize = 20;
/// The last second that can be written as a date.
const LAST_DATE: u64 = 253_402_300_799;

/// The named values within an object, at any depth. A job's labels stay together.
fn flatten<'a>(key: &'a str, value: &'a Value) -> Vec<(&'a str, &'a Value)> {
    match value.as_object().filter(|_| key != "labels") {
        Some(object) => object.iter().flat_map(|(key, value)| flatten(key, value)).collect(),
        None => vec![(key, value)],
    }
}

fn value(key: &str, value: &Value) -> String {
    let whole = match (value, value.as_u64().filter(|_| DURATIONS.contains(&key))) {
        (Value::String(text), _) => text.clone(),
        (Value::Null, _) => "none".into(),
        (_, Some(nanos)) => format!("{:?}", Duration::from_nanos(nanos)),
        _ => value.to_string(),
    };
    abridged(&whole, MAX_VALUE)
}

/// By name if they are an object, and otherwise in their order.
fn arguments(arguments: &Value) -> String {
    let words: Vec<_> = match arguments {
        Value::Object(_) => {
            let mut named = flatten("", arguments);
            named.sort_by_key(|(key, _)| FIRST.iter().position(|first| first == key).unwrap_or(FIRST.len()));
            named.into_iter().map(|(key, it)| format!("{}={}", key.replace('_', "-"), value(key, it))).collect()
        }
        Value::Array(items) => items.iter().map(|item| value("", item)).collect(),
        only => vec![value("", only)],
    };
    words.join(" ")
}

fn action(action: &Action) -> String {
    let tagged = json!(action);
    let call = tagged.as_object().and_then(|object| object.iter().next());
    call.map_or_else(|| arguments(&tagged), |(name, given)| format!("{name} {}", arguments(given)))
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}

fn inputs(inputs: &[InputReport]) -> String {
    let row = |InputReport { number, at_ns, hook, arguments: given }: &InputReport| {
        [
            number.map_or("briefing".into(), |number| number.to_string()),
            moment(*at_ns),
            (*hook).into(),
            arguments(given),
        ]
    };
    indented(&table::render(&[], |column| column < 2, inputs.iter().map(row)))
}

fn place(inputs: &[InputReport]) -> String {
    inputs.last().and_then(|input| input.number).map_or("in the briefing".into(), |number| format!("at input {number}"))
}

fn decision(Decided { verdict, actions }: &Decided) -> String {
    let mut all: Vec<_> = verdict.iter().map(|verdict| verdict.to_string()).collect();
    all.extend(actions.iter().take(MAX_ACTIONS).map(action));
    all.extend(
        (actions.len() > MAX_ACTIONS).then(|| format!("{} more, which --json gives", actions.len() - MAX_ACTIONS)),
    );
    if all.is_empty() { "no change".into() } else { all.join("; ") }
}

pub fn fault(who: &str, fault: &FaultReport, in_full: bool) -> String {
    let heading = format!("{who} {}", place(&fault.inputs));
    match in_full {
        true => format!("{heading}:\n{}\n  {}", inputs(&fault.inputs), block(&fault.message)),
        false => format!("{heading}: {}", line(fault.message.lines().next().unwrap_or_default())),
    }
}

/// The findings that have been shown in full.
type Seen = BTreeSet<String>;

fn findings(policies: &[PolicyReport], part: &PartReport, seen: &mut Seen) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(parting) = &part.parting {
        lines.push(format!("the decisions part {}", place(&parting.inputs)));
        if seen.insert("parting".into()) {
            let names =
                (policies.len() == 1).then_some("recorded").into_iter().chain(policies.iter().map(|it| &*it.policy));
            let rows = names.zip(&parting.decisions).map(|(name, decided)| [format!("{name}:"), decision(decided)]);
            lines.extend([inputs(&parting.inputs), indented(&table::render(&[], |_| false, rows))]);
        }
    } else if part.compared {
        let has_fault = part.faults.iter().chain([&part.recorded_fault]).any(Option::is_some);
        lines.push(format!("the decisions are the same{}", if has_fault { " up to the fault" } else { "" }));
    }
    if let Some(recorded) = &part.recorded_fault {
        lines.push(fault(
            "the recorded policy faulted",
            recorded,
            policies.is_empty() && seen.insert("recorded".into()),
        ));
    }
    for (policy, found) in policies.iter().zip(&part.faults) {
        let name = line(&policy.policy);
        match (found, &part.recorded_fault) {
            (Some(found), _) => {
                lines.push(fault(&format!("{name} faults"), found, seen.insert(format!("fault {name}"))))
            }
            (None, Some(_)) if part.exact => lines.push(format!("{name} does not fault")),
            (None, Some(_)) => lines.push(format!(
                "{name} does not fault, which shows a fix only if the recorded policy faults in this replay"
            )),
            (None, None) => {}
        }
    }
    lines
}

fn instance(policies: &[PolicyReport], instance: &InstanceReport, seen: &mut Seen) -> String {
    let InstanceReport { number, policy, sha256, gpu, started_unix, settings, parts, .. } = instance;
    let date = SystemTime::UNIX_EPOCH + Duration::from_secs(LAST_DATE.min(*started_unix));
    let (date, sha256) = (humantime::format_rfc3339_seconds(date), clip(sha256, 12));
    let heading = line(&format!("instance {number}: {policy} (sha256 {sha256}) on {gpu}, started {date}"));
    let settings: Vec<_> = settings.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let mut lines = Vec::from_iter((!settings.is_empty()).then(|| line(&format!("settings: {}", settings.join(" ")))));
    let mut next = 1;
    for part in parts {
        let PartReport { first_input, last_input, .. } = *part;
        lines.extend((next < first_input).then(|| format!("inputs {next} to {} are left out", first_input - 1)));
        next = last_input.saturating_add(1);
        let how = if part.exact { "exact" } else { "not exact, since a fresh instance is briefed on the live state" };
        lines.push(format!("inputs {first_input} to {last_input}, over {}: {how}", show_duration(part.duration_ns)));
        lines.extend(findings(policies, part, seen).iter().map(|finding| indented(finding)));
    }
    format!("{heading}\n{}", indented(&lines.join("\n")))
}

/// What the replay has not seen.
pub fn omissions(report: &Report) -> Vec<String> {
    let RecordingReport { bound_bytes, finished, inputs_left_out, faults_left_out, failure, .. } = &report.recording;
    let mut lines = Vec::new();
    if *inputs_left_out > 0 {
        let why = match failure {
            Some(failure) => format!("it could not all be written: {}", line(failure)),
            None => format!("its bound is {} (--record-size)", ByteSize(*bound_bytes)),
        };
        lines
            .push(format!("left out of the file: {inputs_left_out} inputs, of which faults: {faults_left_out}; {why}"));
    }
    if !finished {
        lines.push("the file is cut, damaged or still being written, and is read as far as it goes".into());
    }
    let skipped = report.recording.instances - report.instances.len();
    lines.extend((skipped > 0).then(|| format!("other instances, which were not replayed: {skipped} (--instance N)")));
    lines
}

fn conclusion(report: &Report) -> String {
    match (report.verdict, report.inputs(|_| true), report.inputs(|part| part.compared)) {
        _ if report.policies.is_empty() => "replay it with --policy NAME|FILE|REF".into(),
        (Verdict::Faulted, ..) => "FAIL: a policy faults".into(),
        (Verdict::Parted, ..) => "FAIL: the decisions differ".into(),
        (Verdict::Ok, all, 0) => format!("ok: no fault in {all} inputs; no decisions were compared"),
        (Verdict::Ok, all, compared) if all == compared => {
            format!("ok: no fault, and the same decisions, in {all} inputs")
        }
        (Verdict::Ok, all, compared) => {
            format!("ok: no fault in {all} inputs, and the same decisions in the {compared} that are exact")
        }
    }
}

pub fn report(report: &Report) -> String {
    let RecordingReport { release, command, .. } = &report.recording;
    let mut heading = vec![line(&format!("recorded by `cugate {command}` {release}"))];
    heading.extend(
        report.policies.iter().map(|it| line(&format!("replaying {} (sha256 {})", it.policy, clip(&it.sha256, 12)))),
    );
    let (mut sections, mut seen) = (vec![heading.join("\n")], Seen::new());
    sections.extend(report.instances.iter().map(|it| instance(&report.policies, it, &mut seen)));
    sections.push([omissions(report), vec![conclusion(report)]].concat().join("\n"));
    sections.join("\n\n")
}
