//! The figures of a report. `--json` prints these, so fields are only added.

use std::cmp::Reverse;
use std::collections::HashMap;

use cugate_core::{LaunchKind, Nanos};
use serde::Serialize;

use super::window::{Client, Piece, PolicyEvent, Window, total};

#[derive(Serialize)]
pub struct Summary<'a> {
    version: u32,
    pub from_ns: Nanos,
    pub span_ns: Nanos,
    /// Of every kind.
    pub launches: u64,
    /// Launches whose times are estimates.
    pub estimated: u64,
    pub dropped: u64,
    /// Why some records could not be written.
    pub cut: Option<&'a str>,
    pub finished: bool,
    pub clients: Vec<ClientRow<'a>>,
    /// By GPU time, largest first.
    pub kernels: Vec<KernelRow>,
    pub api: Vec<ApiRow<'a>>,
    pub events: &'a [PolicyEvent<'a>],
}

#[derive(Serialize)]
pub struct ClientRow<'a> {
    pub id: u32,
    pub name: &'a str,
    job: &'a str,
    gpu: &'a str,
    pub priority: i32,
    pub launches: u64,
    pub gpu_time_ns: Nanos,
    pub gpu_busy: f64,
    pub held: u64,
    pub held_ns: Nanos,
    pub closed_ns: Nanos,
    pub delay_p50_ns: Nanos,
    pub delay_p99_ns: Nanos,
}

#[derive(Serialize)]
pub struct KernelRow {
    pub client: u32,
    pub name: String,
    kind: LaunchKind,
    pub launches: u64,
    pub gpu_time_ns: Nanos,
    pub max_ns: Nanos,
}

#[derive(Serialize)]
pub struct ApiRow<'a> {
    pub client: u32,
    pub name: &'a str,
    pub calls: u64,
    pub time_ns: Nanos,
}

impl<'a> Summary<'a> {
    pub fn new(window: &'a Window) -> Self {
        let (mut clients, mut kernels, mut api) = (Vec::new(), Vec::new(), Vec::new());
        for (&id, client) in &window.clients {
            clients.push(client_row(window, id, client));
            kernels.extend(kernel_rows(id, client));
            api.extend(client.api.iter().map(|(name, &(calls, time_ns))| ApiRow { client: id, name, calls, time_ns }));
        }
        kernels.sort_by_cached_key(|row| (Reverse(row.gpu_time_ns), row.client, row.name.clone(), row.launches));
        api.sort_by_key(|row| Reverse(row.time_ns));
        Self {
            version: 1,
            from_ns: window.span.start,
            span_ns: window.length(),
            launches: clients.iter().map(|row| row.launches).sum(),
            estimated: window.estimated,
            dropped: window.dropped,
            cut: window.cut,
            finished: window.finished,
            clients,
            kernels,
            api,
            events: &window.events,
        }
    }
}

fn client_row<'a>(window: &Window, id: u32, client: &'a Client) -> ClientRow<'a> {
    let mut delays: Vec<_> = client.work().map(|work| work.delay).collect();
    delays.sort_unstable();
    let percentile = |p: usize| delays.get((delays.len() * p).div_ceil(100).saturating_sub(1)).copied().unwrap_or(0);
    let held = || client.queues.values().flat_map(|queue| &queue.held);
    ClientRow {
        id,
        name: client.name(),
        job: client.job,
        gpu: client.gpu,
        priority: client.attributes.priority,
        launches: delays.len() as u64,
        gpu_time_ns: total(client.work().map(|work| &work.span)),
        gpu_busy: window.busy(client),
        held: held().count() as u64,
        held_ns: total(held()),
        closed_ns: total(&client.closed),
        delay_p50_ns: percentile(50),
        delay_p99_ns: percentile(99),
    }
}

fn kernel_rows(id: u32, client: &Client) -> impl Iterator<Item = KernelRow> {
    let mut groups = HashMap::<_, Vec<&Piece>>::new();
    for work in client.work() {
        groups.entry((work.shape.kind, &work.shape.name)).or_default().push(work);
    }
    groups.into_iter().map(move |((kind, _), group)| KernelRow {
        client: id,
        name: cugate_trace::display_name(group[0].shape),
        kind,
        launches: group.len() as u64,
        gpu_time_ns: total(group.iter().map(|work| &work.span)),
        max_ns: group.iter().map(|work| total([&work.span])).max().unwrap_or(0),
    })
}
