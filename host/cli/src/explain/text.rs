//! An explanation for a terminal.

use cugate_core::text::line;
use cugate_core::units::show_duration;
use cugate_core::{Cause as Builtin, Nanos};

use super::account::{Behind, Cause, Kind, Part};
use super::habits::Habit;
use super::{Explanation, Slow};
use crate::table;
use crate::words::{abridged, moment};

const MOST_PARTS: usize = 8;
const LONGEST_NAME: usize = 40;

fn name(name: &str) -> String {
    abridged(name, LONGEST_NAME)
}

fn hook(hook: &str) -> String {
    match hook {
        Builtin::WATCHDOG => "the watchdog".into(),
        Builtin::MOVE => "a move of its memory".into(),
        Builtin::CHANGE => "a change of policy".into(),
        _ => format!("`{}`", name(hook)),
    }
}

fn cause(Cause { hook: by, about, at_ns, times, released_by }: &Cause) -> String {
    let about = if about.is_empty() { String::new() } else { format!(" of {}", name(about)) };
    let when = if *times > 1 { format!("{times} times from") } else { "at".into() };
    let until = if released_by.is_empty() { String::new() } else { format!(" until {}", hook(released_by)) };
    format!(" by {}{about} {when} {}{until}", hook(by), moment(*at_ns))
}

fn behind(Behind { job, is_own_job, kernel, .. }: &Behind) -> String {
    format!("behind {} ({})", if *is_own_job { "its job's other work".into() } else { name(job) }, name(kernel))
}

fn describe(part: &Part) -> String {
    let kept = |how: &str| {
        let meanwhile = part.behind.as_ref().map_or("with no other work running".into(), behind);
        format!("{how}{}, {meanwhile}", part.cause.as_ref().map(cause).unwrap_or_default())
    };
    let state = match part.kind {
        Kind::Host if part.queued => return "queued in the application, with nothing launched".into(),
        Kind::Gpu => "on the GPU".into(),
        Kind::Interrupted => kept("interrupted"),
        Kind::Held => kept("held"),
        Kind::Closed => kept("closed"),
        Kind::Behind => part.behind.as_ref().map(behind).unwrap_or_default(),
        Kind::Waiting => "launched and yet to start, with no other work running".into(),
        Kind::Host => "on the host, with nothing launched".into(),
        Kind::Unexamined => "not examined, since too much happened in it; give a smaller --top".into(),
    };
    if part.queued { format!("queued, while earlier work was {state}") } else { state }
}

fn request(place: usize, slow: &Slow) -> String {
    let Slow { arrival_ns, latency_ns, .. } = *slow;
    let what = if slow.known_from == Habit::Waits { "a round" } else { "request" };
    let what = [what.into(), slow.number.map(|number| number.to_string()).unwrap_or_default(), name(slow.name)];
    let what = Vec::from_iter(what.into_iter().filter(|word| !word.is_empty())).join(" ");
    let late = slow.deadline_ns.map_or(String::new(), |allowed| match latency_ns.checked_sub(allowed) {
        Some(late @ 1..) => format!(", {} past its deadline", show_duration(late)),
        _ => ", in time".into(),
    });
    let heading = format!("{place}. {}, {what}: {} from {}", slow.job, show_duration(latency_ns), moment(arrival_ns));
    let row = |time: Nanos, text| {
        let part = format!("{:.0}%", time as f64 * 100.0 / latency_ns.max(1) as f64);
        [String::new(), show_duration(time), part, text]
    };
    let (shown, rest) = slow.parts.split_at(slow.parts.len().min(MOST_PARTS));
    let rest = (!rest.is_empty())
        .then(|| row(rest.iter().map(|part| part.time_ns).sum(), format!("{} more, which --json gives", rest.len())));
    let rows = shown.iter().map(|part| row(part.time_ns, describe(part))).chain(rest);
    format!("{}{late}\n{}", line(&heading), table::render(&[], |column| column < 3, rows))
}

pub fn render(it: &Explanation) -> String {
    let (p50, p99) = (show_duration(it.p50_ns), show_duration(it.p99_ns));
    let place = if it.simulated { " on a simulated GPU" } else { "" };
    let heading = format!("{} requests{place}: p50 {p50}, p99 {p99}, {} past a deadline", it.requests, it.late);
    let notes = [
        (it.never_ended > 0, format!("{} more never ended, and are left out", it.never_ended)),
        (
            it.slowest.iter().any(|slow| slow.known_from == Habit::Waits),
            "a round stands for a request that is not marked: from a launch to the end of the wait for it".into(),
        ),
        (it.estimated, "the times of work are estimated (`--cupti` records exact ones)".into()),
        (!it.has_other_jobs, "the trace has one job; `cugate serve --trace` shows whose work it waits for".into()),
        (it.dropped > 0, format!("{} records were dropped, so work may be missing", it.dropped)),
        (it.cut.is_some(), format!("the trace is cut, so work may be missing: {}", line(it.cut.unwrap_or_default()))),
        (!it.finished, "the trace is unfinished, so its end may be missing".into()),
    ];
    let notes = notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note);
    let heading = Vec::from_iter([heading].into_iter().chain(notes)).join("\n");
    let requests = (1..).zip(&it.slowest).map(|(place, slow)| request(place, slow));
    Vec::from_iter([heading].into_iter().chain(requests)).join("\n\n")
}
