//! Records as lines of Chrome trace JSON.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use cugate_core::{Nanos, Opening, Shape, text};
use serde_json::{Value, json};

use crate::name::{display_name, kind_name};
use crate::{Reason, Record, Timing, VERSION};

/// The process that stands for the scheduler. Clients are never zero.
const SCHEDULER: u32 = 0;
/// The track of a client's modes and synchronizations, and of the scheduler's notices.
const EVENTS: u32 = 1;
/// Viewers drop slices that partly overlap on a track, so those go on up to this many side by side.
const LANES: usize = 16;
/// Past this many names or tracks they are forgotten, and written out again when next used.
const REMEMBERED: usize = 16_384;

/// The start of a trace.
pub fn header() -> String {
    let version = json!({"ph": "M", "name": "process_name", "pid": SCHEDULER, "tid": EVENTS, "args": {"name": "cugate", "cugate_trace": VERSION}});
    let mut text = format!("[\n{version}");
    // Writing to a string cannot fail.
    let _ = name_track(&mut text, SCHEDULER, EVENTS, json!({"name": "policy"}));
    text
}

/// The line that says that records could not be written. A viewer shows it as the scheduler's name.
pub fn cut(cause: &str) -> String {
    let args = json!({"name": "cugate: this trace is cut", "text": cause});
    let event = json!({"ph": "M", "cat": "cut", "name": "process_name", "pid": SCHEDULER, "tid": EVENTS, "args": args});
    format!("\n,{}", text::json(&event.to_string()))
}

/// Nanoseconds, shown exactly as microseconds.
struct Micros(Nanos);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Track {
    client: u32,
    queue: u32,
    held: bool,
}

impl Track {
    /// Sorts a queue's lanes together, after [`EVENTS`].
    fn tid(self, lane: usize) -> u32 {
        let lanes = LANES as u32;
        (self.queue % (1 << 25) + 1) * 2 * lanes + u32::from(self.held) * lanes + lane as u32
    }
}

struct Name {
    /// The name to show, as a JSON string.
    shown: String,
    /// Stands for the driver's name where that differs, since a mangled one runs to kilobytes.
    symbol: Option<u64>,
}

#[derive(Default)]
pub struct Encoder {
    names: HashMap<Arc<str>, Name>,
    /// When the last slice of each lane ends.
    lanes: HashMap<Track, Vec<Nanos>>,
    latest: Option<Nanos>,
}

impl Encoder {
    pub fn encode(&mut self, out: &mut String, record: &Record) -> fmt::Result {
        if self.names.len().max(self.lanes.len()) > REMEMBERED {
            *self = Self { latest: self.latest, ..Self::default() };
        }
        match *record {
            Record::Client { client, ref name, ref job, ref attributes, ref gpu } => {
                let shown = if attributes.name.is_empty() || attributes.name == *name {
                    name
                } else {
                    &format!("{}: {name}", attributes.name)
                };
                let args = json!({"name": shown, "program": name, "job": job, "attributes": attributes, "gpu": gpu});
                write!(
                    out,
                    "\n,{}",
                    json!({"ph": "M", "cat": "client", "name": "process_name", "pid": client, "tid": EVENTS, "args": args})
                )?;
                name_track(out, client, EVENTS, json!({"name": "scheduling"}))
            }
            Record::Queue { client, queue, cuda_priority } => {
                let track = Track { client, queue, held: false };
                self.lanes.entry(track).or_insert_with(|| vec![0]);
                let priority = if cuda_priority == 0 { String::new() } else { format!(" (priority {cuda_priority})") };
                let args = json!({"name": format!("stream {queue}{priority}"), "queue": queue, "cuda_priority": cuda_priority});
                name_track(out, client, track.tid(0), args)
            }
            Record::Work { client, queue, thread, ref shape, issued, start, duration, timing } => {
                self.open_slice(out, Track { client, queue, held: false }, start, duration)?;
                self.work(out, shape, timing)?;
                write!(out, r#","queue":{queue},"thread":{thread},"issued":{}}}}}"#, Micros(issued))
            }
            Record::Held { client, queue, start, duration, ref reason, ref released_by } => {
                self.open_slice(out, Track { client, queue, held: true }, start, duration)?;
                let args = with_reason(json!({"queue": queue, "released_by": released_by}), reason);
                write!(out, r#""cat":"held","name":"held","args":{args}}}"#)
            }
            Record::Mode { client, queue, at, mode, stopped, ref reason } => {
                let name = queue.map_or_else(|| mode.name().into(), |queue| format!("stream {queue} {}", mode.name()));
                let args = with_reason(json!({"queue": queue, "mode": mode, "stopped": stopped}), reason);
                self.instant(out, client, at, "mode", &name, args)?;
                if queue.is_some() {
                    return Ok(());
                }
                let (at, value) = (Micros(at), u8::from(stopped));
                write!(out, "\n,{{\"ph\":\"C\",\"pid\":{client},\"tid\":{EVENTS},\"ts\":{at},")?;
                write!(out, r#""name":"gate","args":{{"closed":{value}}}}}"#)
            }
            Record::Synchronized { client, thread, at } => {
                self.instant(out, client, at, "synchronized", "synchronized", json!({"thread": thread}))
            }
            Record::Residency { client, at, on_card, off_card } => {
                self.open_counter(out, client, at)?;
                let args = json!({"on_card": on_card, "off_card": off_card});
                write!(out, r#""cat":"residency","name":"movable memory","args":{args}}}"#)
            }
            Record::Move { client, start, duration, direction, bytes, ref refusal } => {
                self.latest = self.latest.max(Some(start.saturating_add(duration)));
                write!(out, "\n,{{\"ph\":\"X\",\"pid\":{client},\"tid\":{EVENTS},\"ts\":{},", Micros(start))?;
                let (name, args) =
                    (direction.name(), json!({"direction": direction, "bytes": bytes, "refusal": refusal}));
                write!(out, r#""dur":{},"cat":"move","name":"move {name}","args":{args}}}"#, Micros(duration))
            }
            Record::Hint { client, at, ref key, ref value, from_operator } => {
                self.instant(out, client, at, "hint", key, json!({"text": value, "from_operator": from_operator}))
            }
            Record::RequestBegan { client, at, opening: Opening { number, thread, ref name, waited, allowed } } => {
                let args = json!({"number": number, "thread": thread, "text": name, "waited_ns": waited, "allowed_ns": allowed});
                self.request(out, 'b', client, at, number, args)
            }
            Record::RequestEnded { client, at, number } => {
                self.request(out, 'e', client, at, number, json!({"number": number}))
            }
            Record::Memory { client, at, bytes } => {
                self.open_counter(out, client, at)?;
                write!(out, r#""cat":"memory","name":"memory","args":{{"bytes":{bytes}}}}}"#)
            }
            Record::Refused { client, at, bytes, by } => {
                self.instant(out, client, at, "refused", "allocation refused", json!({"bytes": bytes, "refuser": by}))
            }
            Record::Metric { at, ref gpu, ref name, value } => {
                self.open_counter(out, SCHEDULER, at)?;
                // A viewer draws every argument of a counter, so the texts stand outside them.
                let [shown, name, gpu] = [&format!("{name} ({gpu})"), name, gpu].map(|text| json!(text));
                let args = json!({"value": value});
                write!(out, r#""cat":"metric","name":{shown},"metric":{name},"gpu":{gpu},"args":{args}}}"#)
            }
            Record::Policy { at, ref kind, ref text } => {
                self.instant(out, SCHEDULER, at, "policy", kind, json!({"text": text}))
            }
            Record::Dropped { at, count } => {
                self.instant(out, SCHEDULER, at, "dropped", "dropped", json!({"count": count}))
            }
            Record::Api { client, ref name, calls, time } => {
                let args = json!({"calls": calls, "time_ns": time});
                match self.latest {
                    Some(at) => self.instant(out, client, at, "api", name, args),
                    // A time of zero would stretch the viewer's timeline back to the machine's start.
                    None => write!(
                        out,
                        "\n,{}",
                        json!({"ph": "M", "cat": "api", "name": name, "pid": client, "tid": EVENTS, "args": args})
                    ),
                }
            }
        }
    }

    /// The time of the latest event so far.
    pub fn latest(&self) -> Nanos {
        self.latest.unwrap_or(0)
    }

    fn instant(
        &mut self,
        out: &mut String,
        pid: u32,
        at: Nanos,
        category: &str,
        name: &str,
        args: Value,
    ) -> fmt::Result {
        self.latest = self.latest.max(Some(at));
        write!(out, "\n,{{\"ph\":\"i\",\"s\":\"t\",\"pid\":{pid},\"tid\":{EVENTS},\"ts\":{},", Micros(at))?;
        write!(out, r#""cat":"{category}","name":{},"args":{args}}}"#, json!(name))
    }

    fn open_counter(&mut self, out: &mut String, pid: u32, at: Nanos) -> fmt::Result {
        self.latest = self.latest.max(Some(at));
        write!(out, "\n,{{\"ph\":\"C\",\"pid\":{pid},\"tid\":{EVENTS},\"ts\":{},", Micros(at))
    }

    /// One end of an asynchronous slice, which may overlap others.
    fn request(&mut self, out: &mut String, end: char, pid: u32, at: Nanos, number: u64, args: Value) -> fmt::Result {
        self.latest = self.latest.max(Some(at));
        write!(out, "\n,{{\"ph\":\"{end}\",\"pid\":{pid},\"tid\":{EVENTS},\"ts\":{},", Micros(at))?;
        write!(out, r#""cat":"request","name":"request","id2":{{"local":"{number:#x}"}},"args":{args}}}"#)
    }

    /// Begins a complete event on the first lane of the track that is free.
    fn open_slice(&mut self, out: &mut String, track: Track, start: Nanos, duration: Nanos) -> fmt::Result {
        let end = start.saturating_add(duration);
        self.latest = self.latest.max(Some(end));
        let lanes = self.lanes.entry(track).or_default();
        let lane = lanes.iter().position(|busy_until| *busy_until <= start).unwrap_or(lanes.len().min(LANES - 1));
        if lane == lanes.len() {
            lanes.push(0);
            let (held, overlap) = (if track.held { " held" } else { "" }, if lane > 0 { " (overlapping)" } else { "" });
            name_track(
                out,
                track.client,
                track.tid(lane),
                json!({"name": format!("stream {}{held}{overlap}", track.queue)}),
            )?;
        }
        lanes[lane] = end;
        let (pid, tid) = (track.client, track.tid(lane));
        write!(
            out,
            "\n,{{\"ph\":\"X\",\"pid\":{pid},\"tid\":{tid},\"ts\":{},\"dur\":{},",
            Micros(start),
            Micros(duration)
        )
    }

    /// The name of a piece of work, and its arguments left open.
    fn work(&mut self, out: &mut String, shape: &Shape, timing: Timing) -> fmt::Result {
        let first = !self.names.contains_key(&shape.name);
        let name = self.names.entry(shape.name.clone()).or_insert_with(|| {
            let (shown, mut hasher) = (display_name(shape), DefaultHasher::new());
            shape.name.hash(&mut hasher);
            Name { symbol: (*shown != *shape.name).then(|| hasher.finish()), shown: json!(shown).to_string() }
        });
        let kind = kind_name(shape.kind);
        let shown = if shape.name.is_empty() { &json!(kind).to_string() } else { &name.shown };
        let timing = if timing == Timing::Exact { "exact" } else { "estimated" };
        write!(out, r#""cat":"{kind}","name":{shown},"args":{{"timing":"{timing}""#)?;
        if let Some(symbol) = name.symbol {
            write!(out, r#","symbol":"{symbol:x}""#)?;
            if first {
                write!(out, r#","driver_name":{}"#, json!(shape.name))?;
            }
        }
        for (key, [x, y, z]) in [("grid", shape.grid), ("block", shape.block)] {
            if x | y | z != 0 {
                write!(out, r#","{key}":[{x},{y},{z}]"#)?;
            }
        }
        let numbers = [
            ("shared_memory", shape.shared_memory.into()),
            ("registers", shape.registers.into()),
            ("bytes", shape.bytes),
        ];
        numbers
            .into_iter()
            .filter(|(_, value)| *value != 0)
            .try_for_each(|(key, value)| write!(out, r#","{key}":{value}"#))
    }
}

fn with_reason(mut args: Value, Reason { by, job, at }: &Reason) -> Value {
    if !by.is_empty() {
        (args["cause"], args["cause_job"], args["cause_ns"]) = (json!(by), json!(job), json!(at));
    }
    args
}

fn name_track(out: &mut String, pid: u32, tid: u32, args: Value) -> fmt::Result {
    write!(out, "\n,{}", json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": args}))
}
