//! What is written reads back, and stays JSON.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::Arc;

use cugate_core::{Attributes, LaunchKind, Mode, Opening, Shape, name_hash};
use cugate_trace::{
    Keep, MAX_SIZE, ReadError, Reader, Reason, Record, Refuser, Timing, Trace, Writer, display_name, finish, mark_cut,
    read, set_aside,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

const MANGLED: &str = "_ZN2at6native6reduceILi4EEEvPfi";

fn new_trace() -> (tempfile::TempDir, PathBuf, Writer) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a trace.json");
    let writer = Writer::create(&path).unwrap();
    (folder, path, writer)
}

fn shape(name: &str) -> Shape {
    Shape { name: name.into(), name_hash: name_hash(name), ..Shape::default() }
}

fn work(client: u32, start: u64, duration: u64) -> Record {
    Record::Work {
        client,
        queue: 1,
        thread: 1,
        shape: Arc::new(shape(MANGLED)),
        issued: start,
        start,
        duration,
        timing: Timing::Estimated,
    }
}

fn events(path: &PathBuf) -> Vec<Value> {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn any_record() -> impl Strategy<Value = Record> {
    let text =
        prop_oneof![Just(MANGLED.to_owned()), Just(String::new()), any::<Vec<char>>().prop_map(String::from_iter)];
    (0..15, 1..4u32, any::<u32>(), 0..1u64 << 50, 0..1u64 << 32, text).prop_map(
        |(kind, client, queue, at, duration, text)| {
            let (odd, pick) = (at % 2 == 1, duration as usize % 4);
            let reason = Reason { by: "timer".into(), job: text.clone(), at };
            match kind {
                0 => {
                    let attributes = Attributes {
                        name: text.clone(),
                        labels: [(text.clone(), text.clone())].into(),
                        ..Attributes::default()
                    };
                    Record::Client { client, name: text.clone(), job: text, attributes, gpu: "GPU-0".into() }
                }
                1 => Record::Queue { client, queue, cuda_priority: -(pick as i32) },
                2 => {
                    let kind = [LaunchKind::Kernel, LaunchKind::Graph, LaunchKind::Copy, LaunchKind::Memset][pick];
                    let shape =
                        Arc::new(Shape { kind, grid: [queue, 1, 2], registers: client, bytes: at, ..shape(&text) });
                    let timing = if odd { Timing::Exact } else { Timing::Estimated };
                    Record::Work { client, queue, thread: queue, shape, issued: at / 2, start: at, duration, timing }
                }
                3 => Record::Held { client, queue, start: at, duration, reason, released_by: text },
                4 => {
                    let queue = odd.then_some(queue);
                    Record::Mode { client, queue, at, mode: Mode::Closed, stopped: pick > 1, reason }
                }
                5 => Record::Synchronized { client, thread: queue, at },
                6 => Record::Policy { at, kind: "log".into(), text },
                7 => Record::Api { client, name: text, calls: at, time: duration },
                8 => Record::Hint { client, at, key: text.clone(), value: text, from_operator: odd },
                9 => {
                    let allowed = odd.then_some(duration);
                    let opening = Opening { number: at, thread: queue, name: text, waited: duration, allowed };
                    Record::RequestBegan { client, at, opening }
                }
                10 => Record::RequestEnded { client, at, number: duration },
                11 => Record::Memory { client, at, bytes: duration },
                12 => Record::Refused { client, at, bytes: at, by: if odd { Refuser::Cap } else { Refuser::Policy } },
                13 => Record::Metric { at, gpu: text.clone(), name: text, value: f64::from(queue) / 4.0 },
                _ => Record::Dropped { at, count: duration },
            }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_record_reads_back(records in prop::collection::vec(any_record(), 0..40)) {
        let (_folder, path, writer) = new_trace();
        records.iter().for_each(|record| writer.write(record.clone()));
        writer.flush().unwrap();
        prop_assert_eq!(&read(&path).unwrap(), &records);
        finish(&path).unwrap();
        prop_assert_eq!(&read(&path).unwrap(), &records);
        let events = events(&path);
        let resaved = [serde_json::to_string(&events).unwrap(), serde_json::to_string_pretty(&events).unwrap(), fs::read_to_string(&path).unwrap()];
        for text in resaved {
            fs::write(&path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
            prop_assert_eq!(&read(&path).unwrap(), &records);
            let piped = Trace::collect(Reader::new(Trickle(text.as_bytes()), "pipe").unwrap()).unwrap();
            prop_assert_eq!((&piped.records, piped.finished), (&records, true));
        }
    }
}

/// A pipe that gives a few bytes at a time.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.by_ref().take(7).read(buffer)
    }
}

#[test]
fn a_trace_that_was_laid_out_afresh_may_be_cut_short() {
    let (_folder, path, writer) = new_trace();
    [0, 10].into_iter().for_each(|start| writer.write(work(1, start, 10)));
    writer.finish().unwrap();
    let text = serde_json::to_vec_pretty(&events(&path)).unwrap();
    let trace = Trace::collect(Reader::new(&text[..text.len() - 20], "pipe").unwrap()).unwrap();
    assert_eq!((trace.records, trace.finished), (vec![work(1, 0, 10), Record::Dropped { at: 0, count: 1 }], false));
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let (_folder, path, _writer) = new_trace();
    fs::File::options().write(true).open(&path).unwrap().set_len(MAX_SIZE + 1).unwrap();
    assert!(Reader::open(&path).is_err_and(|error| error.to_string().contains("limit of 16 GiB")));
}

#[test]
fn writers_append_side_by_side() {
    let (_folder, path, _first) = new_trace();
    std::thread::scope(|scope| {
        for client in 1..=4 {
            let writer = Writer::append(&path).unwrap();
            scope.spawn(move || {
                for start in 0..3000 {
                    writer.write(work(client, start * 10, 10));
                    if start % 100 == 99 {
                        writer.flush().unwrap();
                    }
                }
            });
        }
    });
    finish(&path).unwrap();
    assert_eq!(events(&path).iter().filter(|event| event["name"] == "at::native::reduce<4>").count(), 12_000);
}

#[test]
fn a_line_cut_by_a_kill_spoils_nothing_else() {
    let (_folder, path, killed) = new_trace();
    [0, 10].into_iter().for_each(|start| killed.write(work(1, start, 10)));
    killed.flush().unwrap();
    let text = fs::read(&path).unwrap();
    fs::write(&path, &text[..text.len() - 20]).unwrap();
    let survivor = Writer::append(&path).unwrap();
    survivor.write(work(2, 30, 10));
    survivor.flush().unwrap();
    assert_eq!(read(&path).unwrap(), [work(1, 0, 10), Record::Dropped { at: 0, count: 1 }, work(2, 30, 10)]);

    assert!(finish(&path).unwrap(), "the lost line is marked");
    survivor.write(work(2, 40, 10));
    survivor.flush().unwrap();
    finish(&path).unwrap();
    assert_eq!(events(&path).iter().filter(|event| event["ph"] == "X").count(), 2);
}

#[test]
fn the_excess_and_failed_writes_are_counted() {
    let (_folder, path, writer) = new_trace();
    (0..Writer::CAPACITY as u64 + 7).for_each(|at| writer.write(Record::Synchronized { client: 1, thread: 1, at }));
    writer.flush().unwrap();
    assert!(matches!(read(&path).unwrap()[Writer::CAPACITY..], [Record::Dropped { count: 7, .. }]));

    fs::remove_file(&path).unwrap();
    writer.write(work(1, 0, 1));
    assert!(writer.flush().is_err());
    Writer::create(&path).unwrap();
    writer.flush().unwrap();
    assert!(matches!(read(&path).unwrap()[..], [Record::Dropped { count: 1, .. }]));
}

#[test]
fn long_text_is_bounded_too() {
    let (_folder, path, writer) = new_trace();
    (0..66).for_each(|at| writer.write(Record::Policy { at, kind: "log".into(), text: "x".repeat(512 << 10) }));
    writer.flush().unwrap();
    assert!(matches!(read(&path).unwrap()[64..], [Record::Dropped { count: 2, .. }]));
}

#[test]
fn overlapping_work_goes_on_another_track() {
    let (_folder, path, writer) = new_trace();
    [0, 5, 10].into_iter().for_each(|start| writer.write(work(1, start, 10)));
    writer.flush().unwrap();
    finish(&path).unwrap();
    let tids: Vec<_> =
        events(&path).into_iter().filter(|event| event["ph"] == "X").map(|event| event["tid"].clone()).collect();
    assert!(tids[0] != tids[1] && tids[0] == tids[2], "{tids:?}");
}

#[test]
fn other_files_and_versions_are_named() {
    let (_folder, path, _writer) = new_trace();
    let header = fs::read_to_string(&path).unwrap();
    fs::write(&path, header.replace(r#""cugate_trace":1"#, r#""cugate_trace":2"#)).unwrap();
    assert!(matches!(read(&path), Err(ReadError::Version { found: 2, .. })));
    for other in ["", "hello", "[]", r#"{"traceEvents":[]}"#] {
        fs::write(&path, other).unwrap();
        assert!(matches!(read(&path), Err(ReadError::NotATrace { .. })), "{other}");
    }
    fs::write(&path, "[\n  {\n    \"pid\": \"one\"\n  }\n]").unwrap();
    assert!(read(&path).unwrap_err().to_string().contains("line 3"));
    assert!(matches!(read("/dev/zero"), Err(ReadError::NotATrace { .. })));
    assert!(Writer::create("/dev/null").is_err());
}

#[test]
fn names_are_demangled_and_bounded() {
    let shown = |name: &str| display_name(&shape(name));
    assert_eq!([shown("f"), shown("_Zbad"), shown(""), shown("_Z3addPfS_")], ["f", "_Zbad", "kernel", "add"]);
    assert_eq!(shown(&format!("_Z5000{}v", "x".repeat(5000))), format!("{}…", "x".repeat(400)));
}

#[test]
fn a_cut_is_marked_without_growing_and_keeps_its_first_cause() {
    let (_folder, path, writer) = new_trace();
    writer.write(work(1, 0, 10));
    writer.flush().unwrap();
    let length = fs::metadata(&path).unwrap().len();
    mark_cut(&path, "first").and_then(|()| mark_cut(&path, "second")).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().len(), length);
    assert!(!Trace::read(&path).unwrap().finished);
    assert!(finish(&path).unwrap());
    for text in [fs::read_to_string(&path).unwrap(), serde_json::to_string_pretty(&events(&path)).unwrap()] {
        fs::write(&path, text).unwrap();
        let Trace { records, cut, finished } = Trace::read(&path).unwrap();
        assert_eq!((records, cut.as_deref(), finished), (vec![work(1, 0, 10)], Some("first"), true));
        assert_eq!(set_aside(&path, Keep::Unfinished).unwrap(), None);
    }
    Writer::create(&path).unwrap();
    mark_cut(&path, &"long".repeat(100)).unwrap();
    assert_eq!(Trace::read(&path).unwrap().cut.unwrap(), "unknown");
}

#[test]
fn nothing_touches_a_file_of_another_kind() {
    let (_folder, path, writer) = new_trace();
    for other in ["a\n,b\n".repeat(200), r#"[{"name": "cugate"}]"#.into(), r#"print('"cugate_trace":1')"#.into()] {
        fs::write(&path, &other).unwrap();
        writer.write(work(1, 0, 10));
        assert!(writer.flush().is_err() && writer.finish().is_err() && finish(&path).is_err());
        assert!(Writer::create(&path).is_err() && Writer::append(&path).is_err() && mark_cut(&path, "").is_err());
        assert_eq!(set_aside(&path, Keep::All).unwrap(), None);
        assert_eq!(fs::read_to_string(&path).unwrap(), other);
    }
}

#[test]
fn a_trace_with_records_is_set_aside_under_a_free_name() {
    let (folder, path, writer) = new_trace();
    assert_eq!(set_aside(&path, Keep::All).unwrap(), None);
    writer.write(work(1, 0, 10));
    writer.finish().unwrap();
    let (taken, link) = (folder.path().join("a trace.1.json"), folder.path().join("link"));
    fs::write(&taken, "precious").and_then(|()| symlink(&path, &link)).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    let kept = set_aside(&link, Keep::All).unwrap().unwrap();
    assert!(kept.ends_with("a trace.2.json") && link.is_symlink());
    assert_eq!(read(kept).unwrap(), [work(1, 0, 10)]);
    assert_eq!(fs::read_to_string(taken).unwrap(), "precious");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}
