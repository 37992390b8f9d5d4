//! What an earlier release made must keep loading. The files under `tests/compat` are never rebuilt.

use std::sync::Arc;

use cugate_core::*;
use cugate_trace::{Reason, Record, Timing};
use cugate_wasm::{Limits, WasmPolicy};

use crate::harness::repository;

fn shape() -> Arc<Shape> {
    let name = "_Z4spinm";
    let (grid, block) = ([7, 8, 9], [10, 11, 12]);
    Arc::new(Shape {
        name: name.into(),
        name_hash: name_hash(name),
        grid,
        block,
        shared_memory: 13,
        registers: 14,
        ..Shape::default()
    })
}

fn attributes() -> Attributes {
    Attributes { name: "serve".into(), priority: -3, weight: 70, labels: [("limit".into(), "25%".into())].into() }
}

/// The arguments that the policy published under the hook's name, and its other actions.
fn split(name: &str, actions: Vec<Action>) -> (Vec<i64>, Vec<Action>) {
    let (mut arguments, mut others) = (Vec::new(), Vec::new());
    for action in actions {
        match action {
            Action::SetMetric(hook, value) if hook == name => arguments.push(value as i64),
            other => others.push(other),
        }
    }
    (arguments, others)
}

#[test]
fn a_policy_of_0_1_0_gets_every_hook_and_takes_every_action() {
    let mut policy = WasmPolicy::compile(include_bytes!("../compat/0.1.0/policy.wasm"), &Limits::default()).unwrap();
    let settings = vec![Setting { key: "key".into(), fallback: "fallback".into(), about: "about".into() }];
    assert_eq!(
        *policy.description(),
        Description { name: "every-hook".into(), about: "about".into(), settings, state_version: 7 }
    );

    let device = Device {
        multiprocessors: 2,
        threads_per_multiprocessor: 3,
        blocks_per_multiprocessor: 4,
        registers_per_multiprocessor: 5,
        shared_memory_per_multiprocessor: 6,
        memory: 1 << 40,
        ..Device::default()
    };
    let setup = Setup {
        settings: policy.description().resolve(&[]).unwrap(),
        device,
        placement: Placement::Shared,
        max_hold: 8,
    };
    let mut actions = Vec::new();
    policy.start(0, &setup, &mut actions).unwrap();
    assert_eq!(split("configure", actions).0, [1, 2, 3, 4, 5, 6, 1 << 40, 1, 8]);

    let job = Job { id: 1, user: 1000, attributes: attributes(), ..Job::default() };
    let client = Client { id: 2, job: 1, name: "python".into(), pid: 99, mps: false };
    let queue = Queue { id: 3, client: 2, job: 1, thread: 4, cuda_priority: -5 };
    let shape = Arc::new(Shape { kind: LaunchKind::Copy, name_hash: 6, bytes: 15, ..(*shape()).clone() });
    let launch = Launch { id: 5, job: 1, queue: 3, thread: 4, shape, estimate: 16 };
    let launch_actions = [Action::Log("_Z4spinm".into()), Action::Release(5)];
    let cases: [(&str, Hook, &[i64], &[Action]); 21] = [
        ("restore", Hook::Restore { version: 6, saved: b"old" }, &[6, 3], &[]),
        ("job-joined", Hook::JobJoined(&job), &[1, 1000, -3, 70, 1], &[Action::SetJobMode(1, Mode::Ask)]),
        ("job-changed", Hook::JobChanged(&job), &[1, 1000, -3, 70, 1], &[]),
        ("client-joined", Hook::ClientJoined(&client), &[2, 1], &[]),
        ("queue-opened", Hook::QueueOpened(&queue), &[3, 2, 1, 4, -5], &[Action::SetQueueMode(3, Some(Mode::Ask))]),
        ("hint", Hook::Hint { job: 1, key: "deadline", value: "20ms" }, &[1, 8, 4], &[]),
        ("allow-allocation", Hook::AllowAllocation(1, 1 << 33), &[1, 1 << 33], &[]),
        ("memory-changed", Hook::MemoryChanged(1, 1 << 34), &[1, 1 << 34], &[]),
        ("queue-busy", Hook::QueueBusy(1, 3), &[1, 3], &[]),
        ("job-busy", Hook::JobBusy(1), &[1], &[Action::SetTimer { token: 1, delay: MILLISECOND }]),
        ("queue-waits", Hook::QueueWaits { job: 1, queue: 3, other: 9 }, &[1, 3, 9], &[]),
        ("launch", Hook::Launch(&launch), &[5, 1, 3, 4, 2, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16], &launch_actions),
        ("launch-started", Hook::LaunchStarted(&launch), &[5], &[]),
        ("timer", Hook::Timer(1), &[1, 777], &[]),
        (
            "completed",
            Hook::Completed(Work { job: 1, queue: 3, launches: 2, gpu_time: 40, through: 5 }),
            &[1, 3, 2, 40, 5],
            &[],
        ),
        ("synchronized", Hook::Synchronized { job: 1, client: 2, thread: 4 }, &[1, 2, 4], &[]),
        ("queue-idle", Hook::QueueIdle(1, 3), &[1, 3], &[]),
        ("job-idle", Hook::JobIdle(1), &[1], &[Action::CancelTimer(1)]),
        ("queue-closed", Hook::QueueClosed(1, 3), &[1, 3], &[]),
        ("client-left", Hook::ClientLeft(1, 2), &[1, 2], &[]),
        ("job-left", Hook::JobLeft(1), &[1], &[]),
    ];
    for (name, hook, arguments, expected) in cases {
        let mut actions = Vec::new();
        assert_eq!(policy.call(777, hook, &mut actions), Ok(!matches!(name, "launch" | "allow-allocation")), "{name}");
        assert_eq!(split(name, actions), (arguments.to_vec(), expected.to_vec()), "{name}");
    }
    assert_eq!(policy.save(777).unwrap(), b"state");
}

#[test]
fn a_trace_of_0_1_0_reads() {
    let work = |start, timing| Record::Work {
        client: 1,
        queue: 2,
        thread: 0,
        shape: shape(),
        issued: 1_000_001,
        start,
        duration: 50_500,
        timing,
    };
    let mode =
        |queue, at, mode, stopped| Record::Mode { client: 1, queue, at, mode, stopped, reason: Reason::default() };
    let (reason, released_by) = Default::default();
    let expected = [
        Record::Policy { at: 900_000, kind: "swap".into(), text: "priority".into() },
        Record::Client {
            client: 1,
            name: "python".into(),
            job: "a1".into(),
            attributes: attributes(),
            gpu: "GPU-0".into(),
        },
        Record::Queue { client: 1, queue: 2, cuda_priority: -1 },
        mode(None, 950_000, Mode::Closed, true),
        mode(Some(2), 1_000_000, Mode::Ask, false),
        Record::Held { client: 1, queue: 2, start: 1_000_001, duration: 99_999, reason, released_by },
        work(1_100_000, Timing::Estimated),
        work(1_200_000, Timing::Exact),
        Record::Synchronized { client: 1, thread: 0, at: 1_300_000 },
        Record::Api { client: 1, name: "cudaLaunchKernel".into(), calls: 2, time: 8000 },
        Record::Dropped { at: 1_300_000, count: 3 },
    ];
    assert_eq!(cugate_trace::read(repository("tests/compat/0.1.0/trace.json")).unwrap(), expected);
}
