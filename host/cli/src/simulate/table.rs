//! The results of a simulation, for people.

use cugate_core::units::show_duration;
use cugate_core::{Nanos, SECOND, text};
use cugate_simulate::StreamOutcome;

use super::{PolicyReport, Report};
use crate::table::render;

pub fn stream_name(stream: &StreamOutcome) -> String {
    if stream.stream.is_empty() { stream.job.clone() } else { format!("{}/{}", stream.job, stream.stream) }
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

fn stream_row(name: String, policy: &str, stream: &StreamOutcome) -> Vec<String> {
    let time = |time: Nanos| if time == 0 { "-".into() } else { show_duration(time) };
    let misses = stream.deadline_misses.map_or("-".into(), |misses| misses.to_string());
    let times = [stream.p50_ns, stream.p99_ns, stream.response_p99_ns].map(time);
    let rest = [misses, format!("{:.1}", stream.throughput), percent(stream.gpu_share)];
    [name, policy.into()].into_iter().chain(times).chain(rest).collect()
}

fn policy_row(PolicyReport { policy, outcome, .. }: &PolicyReport, with_moves: bool) -> Vec<String> {
    let mut row = vec![policy.clone(), percent(outcome.gpu_busy), format!("{:.3}", outcome.fairness)];
    row.extend([outcome.launches, outcome.held, outcome.faults, outcome.watchdog_hits].map(|count| count.to_string()));
    if with_moves {
        row.extend([outcome.moves.to_string(), show_duration(outcome.moving_ns)]);
    }
    if let Some(cost) = outcome.cost {
        row.push(format!("{:.0}", outcome.launches as f64 * SECOND as f64 / cost.elapsed_ns.max(1) as f64));
        row.push(show_duration(cost.deciding_ns / cost.decisions.max(1)));
    }
    row
}

pub(super) fn report(report: &Report) -> String {
    let streams = report.alone.iter().enumerate().flat_map(|(index, alone)| {
        let shared =
            report.policies.iter().map(move |run| stream_row(String::new(), &run.policy, &run.outcome.streams[index]));
        std::iter::once(stream_row(stream_name(alone), "(alone)", alone)).chain(shared)
    });
    let streams = render(
        &["job", "policy", "p50", "p99", "p99 queued", "missed", "requests/s", "share"],
        |column| column >= 2,
        streams,
    );
    let mut header = vec!["policy", "GPU busy", "fairness", "launches", "held", "faults", "watchdog"];
    let with_moves = report.policies.iter().any(|run| run.outcome.moves > 0);
    if with_moves {
        header.extend(["moves", "moving"]);
    }
    if report.policies.iter().any(|run| run.outcome.cost.is_some()) {
        header.extend(["launches/real s", "per decision"]);
    }
    let policies = render(&header, |column| column >= 1, report.policies.iter().map(|run| policy_row(run, with_moves)));
    let about = if report.about.is_empty() { String::new() } else { format!(": {}", text::line(&report.about)) };
    format!("{} on a simulated GPU{about}\n\n{streams}\n\n{policies}\n", show_duration(report.duration_ns))
}
