//! Reads a trace back.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cugate_core::residency::Direction;
use cugate_core::{Attributes, LaunchKind, Mode, Nanos, Opening, Shape, name_hash, text};
use serde::Deserialize;
use serde::de::IntoDeserializer;

use crate::{Record, Timing, VERSION};

/// No line of ours comes near this.
const MAX_LINE: u64 = 1 << 20;
const BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read the trace {}: {cause}; check the path", text::path(path))]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is not a cugate trace ({cause}); record one with `cugate run --trace FILE`", text::path(path))]
    NotATrace { path: PathBuf, cause: String },
    #[error(
        "{} is a trace of version {found}, and this cugate reads version {VERSION}; upgrade cugate",
        text::path(path)
    )]
    Version { path: PathBuf, found: u64 },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    ph: char,
    cat: String,
    name: String,
    pid: u32,
    ts: f64,
    dur: f64,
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
}

pub struct Trace {
    /// In the order in which they were written, which is not that of their times. A line that was cut short reads as
    /// one dropped record, and an event of an unknown kind is passed over.
    pub records: Vec<Record>,
    /// Why some records could not be written.
    pub cut: Option<String>,
    /// False while it is being written, and if its `cugate` was killed.
    pub finished: bool,
}

impl Trace {
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        let path = path.as_ref();
        let mut decoder = Decoder::default();
        decoder.read(path).map_err(|cause| ReadError::Io { path: path.into(), cause })?;
        match decoder.version {
            Some(VERSION) => Ok(Self { records: decoder.records, cut: decoder.cut, finished: decoder.finished }),
            Some(found) => Err(ReadError::Version { path: path.into(), found }),
            None => {
                let cause = decoder.mistake.map_or("it has no version".into(), |mistake| mistake.to_string());
                Err(ReadError::NotATrace { path: path.into(), cause: text::line(text::clip(&cause, 200)) })
            }
        }
    }
}

/// The records alone.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<Record>, ReadError> {
    Trace::read(path).map(|trace| trace.records)
}

#[derive(Default)]
struct Decoder {
    version: Option<u64>,
    mistake: Option<serde_json::Error>,
    records: Vec<Record>,
    cut: Option<String>,
    finished: bool,
    symbols: HashMap<String, Arc<str>>,
    names: HashSet<Arc<str>>,
    /// The last shape of each name and grid, so that repeats share their memory.
    shapes: HashMap<(u32, [u32; 3]), Arc<Shape>>,
    latest: Nanos,
}

impl Decoder {
    fn read(&mut self, path: &Path) -> io::Result<()> {
        let mut reader = BufReader::with_capacity(1 << 16, File::open(path)?);
        let start = if reader.fill_buf()?.starts_with(BOM) { BOM.len() } else { 0 };
        reader.consume(start);
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            if reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            let text = line.trim_ascii();
            self.finished |= text == b"]";
            match serde_json::from_slice(text.strip_prefix(b",").unwrap_or(text)) {
                _ if matches!(text, b"" | b"[" | b"]") && (number == 1 || self.version.is_some()) => {}
                Ok(event) if text.ends_with(b"}") => self.decode(event),
                _ if self.version.is_some() => self.records.push(Record::Dropped { at: self.latest, count: 1 }),
                _ => break,
            }
        }
        if self.version.is_none() {
            // A JSON tool has laid it out afresh.
            reader.seek(SeekFrom::Start(start as u64))?;
            match serde_json::from_reader::<_, Vec<Event>>(reader) {
                Ok(events) => {
                    self.finished = true;
                    events.into_iter().for_each(|event| self.decode(event));
                }
                Err(mistake) => self.mistake = Some(mistake),
            }
        }
        Ok(())
    }

    fn decode(&mut self, Event { ph, cat, name, pid: client, ts, dur, args }: Event) {
        let nanos = |micros: f64| (micros * 1000.0).round() as Nanos;
        let (at, duration, queue) = (nanos(ts), nanos(dur), args.queue.unwrap_or(0));
        self.version = self.version.or(args.cugate_trace);
        self.latest = self.latest.max(at);
        let kind: Result<_, serde::de::value::Error> = LaunchKind::deserialize(cat.as_str().into_deserializer());
        let record = match (cat.as_str(), kind, args.cuda_priority) {
            (_, Ok(kind), _) => {
                let (issued, timing) = (nanos(args.issued), args.timing.unwrap_or(Timing::Estimated));
                Record::Work {
                    client,
                    queue,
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
            ("held", ..) => Record::Held { client, queue, start: at, duration },
            ("mode", ..) => Record::Mode { client, queue: args.queue, at, mode: args.mode, stopped: args.stopped },
            ("synchronized", ..) => Record::Synchronized { client, at },
            ("policy", ..) => Record::Policy { at, kind: name, text: args.text },
            ("api", ..) => Record::Api { client, name, calls: args.calls, time: args.time_ns },
            ("residency", ..) => Record::Residency { client, at, on_card: args.on_card, off_card: args.off_card },
            ("move", ..) => {
                let Arguments { direction, bytes, refusal, .. } = args;
                Record::Move { client, start: at, duration, direction, bytes, refusal }
            }
            ("hint", ..) => Record::Hint { client, at, key: name, value: args.text },
            ("request", ..) if ph == 'e' => Record::RequestEnded { client, at, number: args.number },
            ("request", ..) => {
                let Arguments { number, thread, text: name, waited_ns: waited, allowed_ns: allowed, .. } = args;
                Record::RequestBegan { client, at, opening: Opening { number, thread, name, waited, allowed } }
            }
            ("dropped", ..) => Record::Dropped { at, count: args.count },
            ("cut", ..) => return self.cut = Some(args.text),
            _ => return,
        };
        self.records.push(record);
    }

    fn shape(&mut self, kind: LaunchKind, shown: &str, args: Arguments) -> Arc<Shape> {
        let Arguments { symbol, driver_name, grid, block, shared_memory, registers, bytes, .. } = args;
        self.symbols.extend(symbol.clone().zip(driver_name));
        let known = symbol.and_then(|symbol| self.symbols.get(&symbol)).or_else(|| self.names.get(shown));
        let name = known.cloned().unwrap_or_else(|| shown.into());
        self.names.insert(name.clone());
        let shape = Shape { kind, name_hash: name_hash(&name), name, grid, block, shared_memory, registers, bytes };
        let shared = self.shapes.entry((shape.name_hash, grid)).or_default();
        if **shared != shape {
            *shared = Arc::new(shape);
        }
        shared.clone()
    }
}
