//! Every kind of input and action as it is stored, and files that are not whole.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use cugate_core::*;
use cugate_recording::*;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::rig::policy;
use crate::studio::*;

/// The length of the magic and the version.
const START: usize = 12;

fn sample() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/compat/recording-1/every-input.rec")
}

fn every_setup() -> Setup {
    let device = Device {
        uuid: "GPU-1".into(),
        name: "card".into(),
        multiprocessors: 2,
        threads_per_multiprocessor: 3,
        blocks_per_multiprocessor: 4,
        registers_per_multiprocessor: 5,
        shared_memory_per_multiprocessor: 6,
        memory: 1 << 40,
    };
    Setup { settings: vec![("key".into(), "value".into())], device, placement: Placement::Shared, max_hold: 7 }
}

/// No two fields of one input have the same value, so that none can take another's place unseen.
fn every_input() -> Vec<Input> {
    let labels = [("limit".into(), "25%".into())].into();
    let attributes = Attributes { name: "µ\x1b".into(), priority: -3, weight: 70, labels };
    let whole = Job { id: 1, user: u32::MAX, tenant: "team".into(), attributes };
    let launch = |id, kind, registers| {
        let (name, grid, block) = ("kernel".into(), [7, 8, 9], [10, 11, 12]);
        let shape = Shape { kind, name, name_hash: 6, grid, block, shared_memory: 13, registers, bytes: 1 << 33 };
        Launch { id, job: 1, queue: 3, thread: 4, shape: Arc::new(shape), estimate: 15 }
    };
    let (job, client, queue, thread) = (1, 2, 3, 4);
    let request = Request { id: 5, job, client, thread, name: "request".into(), arrival: 6, deadline: Some(7) };
    vec![
        Input::Restore { version: 9, saved: vec![0, 255, 128] },
        Input::JobJoined { job: whole.clone() },
        Input::JobChanged { job: whole },
        Input::ClientJoined { client: Client { id: client, job, name: "client".into(), pid: 5, mps: true } },
        Input::QueueOpened { queue: Queue { id: queue, client, job, thread, cuda_priority: -5 } },
        Input::JobBusy { job },
        Input::QueueBusy { job, queue },
        Input::QueueWaits { job, queue, other: 5 },
        Input::Synchronized { job, client, thread },
        Input::Launch { launch: launch(20, LaunchKind::Kernel, 14) },
        Input::Launch { launch: launch(21, LaunchKind::Kernel, 16) },
        Input::Launch { launch: launch(22, LaunchKind::Graph, 14) },
        Input::Launch { launch: launch(23, LaunchKind::Copy, 14) },
        Input::Launch { launch: launch(u64::MAX, LaunchKind::Memset, 14) },
        Input::LaunchStarted { launch: launch(u64::MAX, LaunchKind::Memset, 14) },
        Input::Completed { work: Work { job, queue, launches: 4, gpu_time: 5, through: 20 } },
        Input::Timer { token: 8 },
        Input::Hint { job, key: "key".into(), value: String::new() },
        Input::MemoryChanged { job, bytes: 2 },
        Input::AllowAllocation { job, bytes: 3 },
        Input::CardChanged { free: 4 },
        Input::ResidencyChanged { job, on_card: 2, off_card: 3, fixed: 4 },
        Input::RoomWanted { job, bytes: 5 },
        Input::MoveBegan { job, out: false },
        Input::MoveEnded { job, done: false, took: 6 },
        Input::RequestBegan { request },
        Input::RequestEnded { job, request: 5 },
        Input::PendingChanged { job, queue, pending: Pending { launches: 4, time: 5 } },
        Input::GpusChanged { job, others: vec!["GPU-2".into(), "GPU-3".into()] },
        Input::QueueIdle { job, queue },
        Input::JobIdle { job },
        Input::QueueClosed { job, queue },
        Input::ClientLeft { job, client },
        Input::Save,
        Input::JobLeft { job },
    ]
}

fn every_decision() -> Vec<Action> {
    let modes = [Mode::Open, Mode::Gated, Mode::Closed, Mode::Ask].map(|mode| Action::SetJobMode(1, mode));
    let queues = [None, Some(Mode::Ask)].map(|mode| Action::SetQueueMode(3, mode));
    let others = [Action::Release(20), Action::SetTimer { token: 8, delay: 9 }, Action::CancelTimer(2)];
    [&modes[..], &queues, &others, &[Action::Manage, Action::Evict(1), Action::Restore(2), Action::Refuse(3)]].concat()
}

/// Each input has a frame of its own.
fn record_everything() -> Studio {
    let studio = Studio::new(DEFAULT_SIZE);
    let mut policy = studio.wrap(policy("everything", |hook, actions| {
        actions.extend([Action::Log("secret".into()), Action::SetMetric("secret".into(), 1.0)]);
        match hook {
            Hook::JobBusy(_) => actions.extend(every_decision()),
            Hook::JobLeft(_) => return Err(Fault("trap".into())),
            _ => {}
        }
        Ok(!matches!(hook, Hook::Launch(_)))
    }));
    policy.start(0, &every_setup(), &mut Vec::new()).unwrap();
    for (now, input) in (1..).map(|index| index * SECOND).zip(every_input()) {
        studio.writer.flush();
        match input.hook() {
            Some(hook) => drop(policy.call(now, hook, &mut Vec::new())),
            None => drop(policy.save(now)),
        }
    }
    studio.finish();
    studio
}

fn every_step() -> Vec<Step> {
    let step = |(index, input): (u64, Input)| {
        let outcome = match input {
            Input::JobLeft { .. } => Outcome::Faulted("trap".into()),
            _ => Outcome::Returned(input.name() != "launch"),
        };
        let actions = if input.name() == "job-busy" { every_decision() } else { Vec::new() };
        Step { at: index * SECOND, input, recorded: Some((index + 1, Answer { outcome, actions, piled: false })) }
    };
    (0..).zip([Input::Configure].into_iter().chain(every_input())).map(step).collect()
}

fn assert_has_everything(path: &Path) {
    let recording = Recording::open(path).unwrap();
    let limits = vec![("fuel".into(), "5000".into())];
    assert_eq!(recording.about, About { release: "0.1.0".into(), command: "serve".into(), limits, size: 256 << 20 });
    assert!(recording.finished && recording.losses == Losses::default());
    let head = &recording.instances[0].head;
    assert_eq!((head.policy.as_str(), &head.setup), ("everything", &every_setup()));
    assert_eq!(all_played(&recording).unwrap(), every_step());
}

static WHOLE: LazyLock<Vec<u8>> = LazyLock::new(|| fs::read(&record_everything().path).unwrap());

fn open(bytes: &[u8]) -> Result<Recording, ReadError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Recording::open(file.path())
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), &crc32fast::hash(body).to_le_bytes(), body].concat()
}

/// What is in each frame of [`WHOLE`].
fn bodies() -> Vec<Vec<u8>> {
    let mut rest = &WHOLE[START..];
    let next = || {
        let length = u32::from_le_bytes(*rest.first_chunk()?) as usize;
        Some(rest.split_off(..8 + length)?[8..].to_vec())
    };
    std::iter::from_fn(next).collect()
}

fn open_bodies(bodies: &[Vec<u8>]) -> Result<Recording, ReadError> {
    open(&Vec::from_iter(WHOLE[..START].iter().copied().chain(bodies.iter().flat_map(|body| framed(body)))))
}

#[test]
fn every_input_and_decision_is_read_back_and_no_log_is_stored() {
    let hooks: BTreeSet<_> = every_input().iter().filter_map(|input| Some(input.hook()?.name())).collect();
    assert_eq!(hooks, Hook::NAMES.iter().copied().collect());
    assert_has_everything(&record_everything().path);
    assert!(!WHOLE.windows(6).any(|bytes| bytes == b"secret"));
}

#[test]
fn the_sample_of_version_1_opens_whole() {
    assert_has_everything(&sample());
}

#[test]
fn a_file_that_is_cut_anywhere_gives_the_inputs_before_the_cut() {
    let (all, mut counts) = (every_step(), BTreeSet::new());
    assert!((0..START).all(|length| matches!(open(&WHOLE[..length]), Err(ReadError::Cut))));
    for length in START..WHOLE.len() {
        // A crash may also leave zeros.
        let recording = open(&[&WHOLE[..length], &[0; 16][..length % 2 * 16]].concat()).unwrap();
        let steps = all_played(&recording).unwrap();
        assert!(!recording.finished && all.starts_with(&steps), "at {length}");
        counts.insert(steps.len());
    }
    assert_eq!(counts, (0..=all.len()).collect());
}

#[test]
fn a_later_release_may_add_frames_and_is_named_as_the_remedy_for_anything_else() {
    let mut extended = bodies();
    extended.insert(3, vec![99, 1, 2]);
    assert_eq!(all_played(&open_bodies(&extended).unwrap()).unwrap(), every_step());

    // The third frame ends with the first hook, `restore`: its tag, five bytes of arguments and four of its answer.
    let mut unknown = bodies();
    *unknown[2].iter_mut().nth_back(9).unwrap() = 99;
    assert!(all_played(&open_bodies(&unknown).unwrap()).unwrap_err().to_string().contains("upgrade cugate"));

    let newer = open(&[&WHOLE[..8], &[2, 0, 0, 0], &WHOLE[START..]].concat()).unwrap_err().to_string();
    assert_eq!(newer, "it has version 2, and this release reads version 1; upgrade cugate");
}

#[test]
fn a_lost_frame_ends_its_part_and_the_fault_after_it_is_still_found() {
    let mut bodies = bodies();
    bodies.remove(5);
    let recording = open_bodies(&bodies).unwrap();
    let found: Vec<_> = parts(&recording).map(|part| (part.before, part.inputs, part.faulted)).collect();
    assert_eq!(found, [(0, 4, false), (35, 1, true)]);
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn damage_never_gives_a_wrong_input(place: Index, bits in 1..=255u8) {
        let (mut bytes, place) = (WHOLE.clone(), place.index(WHOLE.len()));
        bytes[place] ^= bits;
        match open(&bytes) {
            Ok(read) => prop_assert!(!read.finished && every_step().starts_with(&all_played(&read).unwrap())),
            Err(error) => prop_assert!(place < START && matches!(error, ReadError::Foreign | ReadError::Version(_))),
        }
    }

    #[test]
    fn nonsense_under_a_right_checksum_is_refused_or_replayed(
        changes in prop::collection::vec(any::<(Index, Index, u8)>(), 1..4),
    ) {
        let mut bodies = bodies();
        for (frame, place, byte) in changes {
            *place.get_mut(frame.get_mut::<Vec<u8>>(&mut bodies)) = byte;
        }
        let replay_all = || {
            let recording = open_bodies(&bodies)?;
            for Instance { head, parts, .. } in &recording.instances {
                for part in parts {
                    replay(&recording, head, part, &mut [contender(policy("any", |_, _| Ok(true)))])?;
                }
            }
            Ok::<_, ReplayError>(())
        };
        let result = replay_all();
        prop_assert!(matches!(result, Ok(()) | Err(ReplayError::Read(ReadError::Unknown))), "{:?}", result);
    }
}
