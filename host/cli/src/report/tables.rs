//! A report as text.

use cugate_core::text;
use cugate_core::units::show_duration as time;

use super::summary::Summary;

const NAME_WIDTH: usize = 64;

pub fn render(summary: &Summary, top: usize) -> String {
    let Summary { launches, estimated, dropped, .. } = *summary;
    let mut heading = format!("{launches} launches in {}", time(summary.span_ns));
    if summary.from_ns > 0 {
        heading += &format!(", from {}", time(summary.from_ns));
    }
    if estimated > 0 {
        heading += &format!("; the times of {estimated} are estimated (`--cupti` records exact ones)");
    }
    if dropped > 0 {
        heading += &format!("; {dropped} records were dropped, so the totals are too low");
    }
    if let Some(cause) = summary.cut {
        heading += &format!("\nthe trace is cut, so the totals are too low: {}", text::line(cause));
    }
    if !summary.finished {
        heading += "\nthe trace is unfinished, so its end may be missing";
    }
    if summary.events_left_out > 0 {
        heading += &format!("\n{} later events are left out; see them with --from", summary.events_left_out);
    }

    let clients = summary.clients.iter().map(|row| {
        [
            row.id.to_string(),
            name(row.name),
            row.priority.to_string(),
            row.launches.to_string(),
            time(row.gpu_time_ns),
            format!("{:.1}%", row.gpu_busy * 100.0),
            row.held.to_string(),
            time(row.held_ns),
            time(row.closed_ns),
            time(row.delay_p50_ns),
            time(row.delay_p99_ns),
        ]
    });
    let totals = |client: u32, text, count: u64, sum| {
        [client.to_string(), name(text), count.to_string(), time(sum), time(sum / count.max(1))]
    };
    let kernels = summary
        .kernels
        .iter()
        .map(|row| totals(row.client, &row.name, row.launches, row.gpu_time_ns).into_iter().chain([time(row.max_ns)]));
    let api = summary.api.iter().map(|row| totals(row.client, row.name, row.calls, row.time_ns));
    let events = summary.events.iter().filter(|event| event.kind != "log");
    let events: Vec<_> =
        events.map(|event| [time(event.at_ns), name(&format!("{}: {}", event.kind, event.text))]).collect();
    let parts = [
        Some(heading),
        table(
            "CLIENT|NAME|PRIORITY|LAUNCHES|GPU TIME|BUSY|HELD|HELD FOR|CLOSED FOR|DELAY P50|P99",
            clients,
            usize::MAX,
        ),
        table("CLIENT|KERNEL|LAUNCHES|GPU TIME|MEAN|MAX", kernels, top),
        table("CLIENT|API CALL|CALLS|TIME|MEAN", api, top),
        table("AT|POLICY EVENT", events.into_iter(), top),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn name(name: &str) -> String {
    let name = text::line(name);
    if name.len() > NAME_WIDTH { format!("{}…", text::clip(&name, NAME_WIDTH - 1)) } else { name }
}

/// The second column is text and the others are figures. An empty table is left out.
fn table(header: &str, rows: impl ExactSizeIterator<Item: IntoIterator<Item = String>>, most: usize) -> Option<String> {
    let (count, header) = (rows.len(), Vec::from_iter(header.split('|')));
    let rest = if count > most { format!("\n({} more; see --top or --json)", count - most) } else { String::new() };
    (count > 0).then(|| crate::table::render(&header, |column| column != 1, rows.take(most)) + &rest)
}
