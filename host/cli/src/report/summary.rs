//! The figures of a report. `--json` prints these, so fields are only added.

use std::cmp::Reverse;

use cugate_core::{LaunchKind, Nanos};
use serde::Serialize;

use super::totals::{Client, PolicyEvent, Totals};
use crate::traces::{Input, Survey};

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
    pub events: &'a [PolicyEvent],
    /// Those that came after the bound on their memory was reached.
    pub events_left_out: u64,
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
    pub fn new(input: &'a Input, survey: &'a Survey, totals: &'a Totals) -> Self {
        let (mut clients, mut kernels, mut api) = (Vec::new(), Vec::new(), Vec::new());
        for (&id, client) in &totals.clients {
            clients.push(client_row(survey, id, client));
            kernels.extend(client.kernels.values().map(|kernel| KernelRow {
                client: id,
                name: cugate_trace::display_name(&kernel.shape),
                kind: kernel.shape.kind,
                launches: kernel.launches,
                gpu_time_ns: kernel.time,
                max_ns: kernel.longest,
            }));
            api.extend(client.api.iter().map(|(name, &(calls, time_ns))| ApiRow { client: id, name, calls, time_ns }));
        }
        kernels.sort_by_cached_key(|row| (Reverse(row.gpu_time_ns), row.client, row.name.clone(), row.launches));
        api.sort_by_key(|row| Reverse(row.time_ns));
        Self {
            version: 1,
            from_ns: survey.window.span.start,
            span_ns: survey.window.length(),
            launches: totals.launches,
            estimated: totals.estimated,
            dropped: survey.dropped,
            cut: input.cut.as_deref(),
            finished: input.finished,
            clients,
            kernels,
            api,
            events: &totals.events,
            events_left_out: totals.events_left_out,
        }
    }
}

fn client_row<'a>(survey: &'a Survey, id: u32, client: &Client) -> ClientRow<'a> {
    let who = survey.who(id);
    ClientRow {
        id,
        name: who.name(),
        job: &who.job,
        gpu: &who.gpu,
        priority: who.priority,
        launches: client.delays.total(),
        gpu_time_ns: client.gpu_time,
        gpu_busy: client.busy.total() as f64 / survey.window.length().max(1) as f64,
        held: client.held,
        held_ns: client.held_time,
        closed_ns: client.closed_time,
        delay_p50_ns: client.delays.percentile(50),
        delay_p99_ns: client.delays.percentile(99),
    }
}
