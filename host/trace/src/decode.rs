//! Events of Chrome trace JSON as records.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cugate_core::residency::Direction;
use cugate_core::{Attributes, LaunchKind, Mode, Nanos, Opening, Shape, name_hash};
use serde::Deserialize;

use crate::name::kind_name;
use crate::{Reason, Record, Refuser, Timing};

/// The most bytes that are remembered of the driver's names, and again of shapes. Past it they are forgotten.
const REMEMBERED: usize = 16 << 20;
/// What an entry of those takes beside its text.
const ENTRY: usize = 192;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    ph: char,
    cat: String,
    name: String,
    pid: u32,
    ts: f64,
    dur: f64,
    metric: String,
    gpu: String,
    args: Arguments,
}

/// Those of every kind of event.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    cugate_trace: Option<u64>,
    program: String,
    job: String,
    attributes: Attributes,
    gpu: String,
    queue: Option<u32>,
    cuda_priority: Option<i32>,
    timing: Option<Timing>,
    symbol: Option<String>,
    driver_name: Option<Arc<str>>,
    grid: [u32; 3],
    block: [u32; 3],
    shared_memory: u32,
    registers: u32,
    bytes: u64,
    issued: f64,
    mode: Mode,
    stopped: bool,
    text: String,
    count: u64,
    calls: u64,
    time_ns: Nanos,
    on_card: u64,
    off_card: u64,
    direction: Direction,
    refusal: Option<String>,
    number: u64,
    thread: u32,
    waited_ns: Nanos,
    allowed_ns: Option<Nanos>,
    cause: String,
    cause_job: String,
    cause_ns: Nanos,
    released_by: String,
    from_operator: bool,
    refuser: Refuser,
    value: f64,
}

#[derive(Default)]
pub struct Decoder {
    pub version: Option<u64>,
    pub cut: Option<String>,
    pub latest: Nanos,
    symbols: HashMap<String, Arc<str>>,
    symbols_size: usize,
    names: HashSet<Arc<str>>,
    /// The last shape of each name and grid, so that repeats share their memory.
    shapes: HashMap<(u32, [u32; 3]), Arc<Shape>>,
    shapes_size: usize,
}

impl Decoder {
    /// Gives nothing for an empty text, or an event that is no record.
    pub fn decode(&mut self, text: &[u8]) -> serde_json::Result<Option<Record>> {
        if text.is_empty() { Ok(None) } else { serde_json::from_slice(text).map(|event| self.record(event)) }
    }

    fn record(&mut self, Event { ph, cat, name, pid: client, ts, dur, metric, gpu, args }: Event) -> Option<Record> {
        let nanos = |micros: f64| (micros * 1000.0).round() as Nanos;
        let (at, duration, queue) = (nanos(ts), nanos(dur), args.queue.unwrap_or(0));
        let thread = args.thread;
        self.version = self.version.or(args.cugate_trace);
        self.latest = self.latest.max(at);
        let kinds = [LaunchKind::Kernel, LaunchKind::Graph, LaunchKind::Copy, LaunchKind::Memset];
        let kind = kinds.into_iter().find(|kind| kind_name(*kind) == cat);
        let reason = |by, job| Reason { by, job, at: args.cause_ns };
        Some(match (cat.as_str(), kind, args.cuda_priority) {
            (_, Some(kind), _) => {
                let (issued, timing) = (nanos(args.issued), args.timing.unwrap_or(Timing::Estimated));
                Record::Work {
                    client,
                    queue,
                    thread,
                    shape: self.shape(kind, &name, args),
                    issued,
                    start: at,
                    duration,
                    timing,
                }
            }
            (_, _, Some(cuda_priority)) => Record::Queue { client, queue, cuda_priority },
            ("client", ..) => {
                Record::Client { client, name: args.program, job: args.job, attributes: args.attributes, gpu: args.gpu }
            }
            ("held", ..) => {
                let reason = reason(args.cause, args.cause_job);
                Record::Held { client, queue, start: at, duration, reason, released_by: args.released_by }
            }
            ("mode", ..) => {
                let reason = reason(args.cause, args.cause_job);
                Record::Mode { client, queue: args.queue, at, mode: args.mode, stopped: args.stopped, reason }
            }
            ("synchronized", ..) => Record::Synchronized { client, thread, at },
            ("policy", ..) => Record::Policy { at, kind: name, text: args.text },
            ("api", ..) => Record::Api { client, name, calls: args.calls, time: args.time_ns },
            ("residency", ..) => Record::Residency { client, at, on_card: args.on_card, off_card: args.off_card },
            ("move", ..) => {
                let Arguments { direction, bytes, refusal, .. } = args;
                Record::Move { client, start: at, duration, direction, bytes, refusal }
            }
            ("hint", ..) => Record::Hint { client, at, key: name, value: args.text, from_operator: args.from_operator },
            ("request", ..) if ph == 'e' => Record::RequestEnded { client, at, number: args.number },
            ("request", ..) => {
                let Arguments { number, text: name, waited_ns: waited, allowed_ns: allowed, .. } = args;
                Record::RequestBegan { client, at, opening: Opening { number, thread, name, waited, allowed } }
            }
            ("memory", ..) => Record::Memory { client, at, bytes: args.bytes },
            ("refused", ..) => Record::Refused { client, at, bytes: args.bytes, by: args.refuser },
            ("metric", ..) => Record::Metric { at, gpu, name: metric, value: args.value },
            ("dropped", ..) => Record::Dropped { at, count: args.count },
            ("cut", ..) => {
                self.cut = Some(args.text);
                return None;
            }
            _ => return None,
        })
    }

    fn shape(&mut self, kind: LaunchKind, shown: &str, args: Arguments) -> Arc<Shape> {
        let Arguments { symbol, driver_name, grid, block, shared_memory, registers, bytes, .. } = args;
        if self.symbols_size > REMEMBERED {
            (self.symbols, self.symbols_size) = Default::default();
        }
        if self.shapes_size > REMEMBERED {
            (self.names, self.shapes, self.shapes_size) = Default::default();
        }
        if let Some((symbol, name)) = symbol.as_ref().zip(driver_name).filter(|(it, _)| !self.symbols.contains_key(*it))
        {
            self.symbols_size += ENTRY + symbol.len() + name.len();
            self.symbols.insert(symbol.clone(), name);
        }
        let known = symbol.and_then(|symbol| self.symbols.get(&symbol)).or_else(|| self.names.get(shown));
        let name = known.cloned().unwrap_or_else(|| shown.into());
        if self.names.insert(name.clone()) {
            self.shapes_size += ENTRY + name.len();
        }
        let shape = Shape { kind, name_hash: name_hash(&name), name, grid, block, shared_memory, registers, bytes };
        let shared = self.shapes.entry((shape.name_hash, grid)).or_insert_with(|| {
            self.shapes_size += ENTRY;
            Arc::default()
        });
        if **shared != shape {
            *shared = Arc::new(shape);
        }
        shared.clone()
    }
}
