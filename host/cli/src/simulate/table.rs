//! The results of a simulation, for people.

use comfy_table::{CellAlignment, Table, presets};
use cugate_core::units::show_duration;
use cugate_core::{Nanos, SECOND, text};
use cugate_simulate::StreamOutcome;

use super::{PolicyReport, Report};

/// Columns from `first_number` on are aligned to the right. Every cell is made safe for a terminal.
pub fn render(header: &[&str], first_number: usize, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).add_row_if(|_, _| !header.is_empty(), header);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| text::line(cell)).collect::<Vec<_>>()));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if index < first_number { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.trim_fmt()
}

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
    let rest = [misses, format!("{:.1}", stream.throughput), percent(stream.share)];
    [name, policy.into()].into_iter().chain(times).chain(rest).collect()
}

fn policy_row(PolicyReport { policy, outcome, .. }: &PolicyReport) -> Vec<String> {
    let mut row = vec![policy.clone(), percent(outcome.gpu_busy), format!("{:.3}", outcome.fairness)];
    row.extend([outcome.launches, outcome.held, outcome.faults, outcome.watchdog_hits].map(|count| count.to_string()));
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
    let streams = render(&["job", "policy", "p50", "p99", "p99 queued", "missed", "requests/s", "share"], 2, streams);
    let mut header = vec!["policy", "GPU busy", "fairness", "launches", "held", "faults", "watchdog"];
    if report.policies.iter().any(|run| run.outcome.cost.is_some()) {
        header.extend(["launches/real s", "per decision"]);
    }
    let policies = render(&header, 1, report.policies.iter().map(policy_row));
    let about = if report.about.is_empty() { String::new() } else { format!(": {}", text::line(&report.about)) };
    format!("{} on a simulated GPU{about}\n\n{streams}\n\n{policies}\n", show_duration(report.duration_ns))
}
