//! The cost of many jobs and streams, as the bytes that a run asks of the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use cugate_core::{MICROSECOND, Nanos};
use cugate_simulate::{Scenario, alone};
use cugate_trace::Record;

use crate::rig::*;

thread_local!(static ALLOCATED: Cell<(usize, usize)> = const { Cell::new((0, 0)) });

struct Counting;

#[global_allocator]
static COUNTING: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged, and the counter never allocates.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (calls, bytes) = ALLOCATED.get();
        ALLOCATED.set((calls + 1, bytes + layout.size()));
        // SAFETY: the caller's promises are those that this needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the system's allocator gave the pointer, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Four times the size may cost five times as much, from reading to the rows alone.
#[track_caller]
fn assert_linear<T>(input: impl Fn(u32) -> T, read: impl Fn(T) -> Scenario) {
    let [few, many] = [500, 2000].map(|size| {
        let input = input(size);
        ALLOCATED.set((0, 0));
        let scenario = read(input);
        let outcome = run(&scenario);
        assert!(outcome.launches >= u64::from(size) * 9 / 10, "{size}: {}", outcome.launches);
        assert_eq!(alone(&scenario).len(), outcome.streams.len());
        ALLOCATED.get()
    });
    assert!(many.0 < few.0 * 5 && many.1 < few.1 * 5, "calls and bytes grew from {few:?} to {many:?}");
}

/// One launch for each number, with a wait after it, by the client and on the queue that `place` gives.
fn trace(size: u32, place: impl Fn(u32) -> (u32, u32)) -> Vec<Record> {
    let model = timeline(&parse(
        "duration = '1ms'\n[[job]]\nname = 'same'\n[[job.stream]]\nperiod = '1s'\nwork = [{ time = '5us' }]",
    ));
    let moved = |number: u32, mut record: Record| {
        let ((client, own), later) = (place(number), Nanos::from(number) * 100 * MICROSECOND);
        *record.client_mut()? = client;
        match &mut record {
            Record::Client { job, .. } => *job = client.to_string(),
            Record::Queue { queue, .. } => *queue = own,
            Record::Work { queue, issued, start, .. } => {
                (*queue, *issued, *start) = (own, *issued + later, *start + later)
            }
            Record::Synchronized { at, .. } => *at += later,
            _ => {}
        }
        Some(record)
    };
    (1..=size).flat_map(|number| model.iter().filter_map(move |record| moved(number, record.clone()))).collect()
}

fn replay(records: Vec<Record>) -> Scenario {
    Scenario::replay(records, None).unwrap()
}

#[test]
fn a_trace_of_many_jobs_of_one_name() {
    assert_linear(|size| trace(size, |number| (number, 1)), replay);
}

#[test]
fn a_trace_of_many_streams() {
    assert_linear(|size| trace(size, |number| (1, number)), replay);
}

const WORK: &str = "period = '1h'\nwork = [{ time = '1us' }]\n";

#[test]
fn a_file_of_many_jobs() {
    let job = |number| format!("[[job]]\nname = 'j{number}'\nstart = '{number}ms'\n[[job.stream]]\n{WORK}");
    assert_linear(|size| (0..size).map(job).collect::<String>(), |text| parse(&text));
}

#[test]
fn a_file_of_many_streams() {
    let stream = |number: u32| format!("[[job.stream]]\nname = 's{number}'\nwaits-for = 's{}'\n{WORK}", number ^ 1);
    assert_linear(
        |size| format!("[[job]]\nname = 'j'\n{}", (0..size).map(stream).collect::<String>()),
        |text| parse(&text),
    );
}

#[test]
fn a_name_that_is_taken_gets_the_first_free_number() {
    let job = |name| format!("[[job]]\nname = '{name}'\n[[job.stream]]\n{WORK}");
    let mut scenario = parse(&[job("same"), job("same-3")].concat());
    scenario.combine(replay(trace(3, |number| (number, 1)))).unwrap();
    let names = Vec::from_iter(alone(&scenario).into_iter().map(|stream| stream.job));
    assert_eq!(names, ["same", "same-3", "same-2", "same-2-2", "same-3-2"]);
}
