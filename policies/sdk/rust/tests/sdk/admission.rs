use std::collections::BTreeMap;

use cugate_sdk::Verdict::{Hold, Run};
use cugate_sdk::parts::{Admission, Sizing, WHOLE_GPU};
use cugate_sdk::testing::*;
use cugate_sdk::*;

use crate::MS;

const PATIENCE: Nanos = 100 * MS;
const HALF: u64 = WHOLE_GPU / 2;

/// Takes a launch's `bytes` for its size. Large launches yield for up to 1 ms, and `DEEP` lifts the limit on depth.
struct ByBytes<const DEEP: bool>;

impl<const DEEP: bool> Sizing for ByBytes<DEEP> {
    const NAME: &str = "";

    fn new(_: &Setup) -> Result<Self, String> {
        Ok(Self)
    }

    fn size(&self, launch: &Launch) -> u64 {
        launch.bytes
    }

    fn handicap(&self, size: u64) -> Nanos {
        MS * size / WHOLE_GPU
    }

    fn depth(&self) -> Option<Nanos> {
        (!DEEP).then_some(MS)
    }
}

/// Jobs 1 and 2, with queues 10 to 19 and 20 to 29. Launches are numbered from 1.
struct Gpu<const DEEP: bool> {
    host: FakeHost<Admission<ByBytes<DEEP>>>,
    /// The host's id for each of those numbers.
    queues: BTreeMap<u32, QueueId>,
    last: LaunchId,
}

fn deep() -> Gpu<true> {
    Gpu::new("100ms")
}

impl<const DEEP: bool> Gpu<DEEP> {
    fn new(patience: &str) -> Self {
        let (mut host, mut queues) = (FakeHost::new(&[("patience", patience)]).unwrap(), BTreeMap::new());
        for name in ["a", "b"] {
            let job = host.join(job(name));
            queues.extend((job * 10..job * 10 + 10).map(|number| (number, host.open_queue(job, 0))));
        }
        Self { host, queues, last: 0 }
    }

    fn launch(&mut self, queue: u32, size: u64) -> Verdict {
        self.last = self.host.launch(self.queues[&queue], kernel("").bytes(size).estimate(MS));
        if self.host.is_held(self.last) { Hold } else { Run }
    }

    /// Returns the launches that this releases, like `pass`.
    fn finish(&mut self, through: LaunchId) -> Vec<LaunchId> {
        self.host.finish(through);
        self.host.take_released()
    }

    fn pass(&mut self, time: Nanos) -> Vec<LaunchId> {
        self.host.advance(time);
        self.host.take_released()
    }

    fn launch_whole<const N: usize>(&mut self, queues: [u32; N]) -> [Verdict; N] {
        queues.map(|queue| self.launch(queue, WHOLE_GPU))
    }

    #[track_caller]
    fn releases_after(&mut self, time: Nanos, launches: &[LaunchId]) {
        assert_eq!(self.pass(time - 1), []);
        let mut released = self.pass(1);
        released.sort_unstable();
        assert_eq!(released, launches);
    }
}

#[test]
fn launches_that_fill_the_gpu_run_in_the_order_of_arrival() {
    let mut gpu = deep();
    assert_eq!(gpu.launch_whole([10, 10, 20, 11, 10]), [Run, Run, Hold, Hold, Hold]);
    assert_eq!(gpu.finish(1), []);
    assert_eq!(gpu.finish(2), [3]);
    assert_eq!(gpu.finish(3), [4]);
    assert_eq!(gpu.finish(4), [5]);
    assert_eq!(gpu.host.timers(), 0);
}

#[test]
fn small_launches_share_the_gpu_and_pass_a_large_one_until_it_has_aged() {
    let mut gpu = deep();
    assert_eq!([gpu.launch(10, HALF), gpu.launch(11, WHOLE_GPU), gpu.launch(12, 1)], [Run, Hold, Run]);
    gpu.pass(MS);
    assert_eq!(gpu.launch(13, 1), Hold);
    assert_eq!(gpu.finish(1), []);
    assert_eq!(gpu.finish(3), [2]);
}

#[test]
fn a_lane_takes_the_room_of_its_largest_unfinished_launch() {
    let mut gpu = deep();
    assert_eq!([HALF, WHOLE_GPU, HALF].map(|size| gpu.launch(10, size)), [Run; 3]);
    assert_eq!(gpu.launch(11, HALF), Hold);
    assert_eq!(gpu.finish(1), []);
    assert_eq!(gpu.finish(2), [4]);
}

#[test]
fn a_launch_that_meets_no_other_makes_no_call_to_the_host() {
    let mut gpu = deep();
    let calls = gpu.host.host_calls();
    assert_eq!(gpu.launch_whole([10; 3]), [Run; 3]);
    gpu.finish(3);
    assert_eq!(gpu.launch_whole([20; 3]), [Run; 3]);
    assert_eq!(gpu.host.host_calls(), calls);
}

#[test]
fn a_closed_queue_gives_up_its_room_and_its_place() {
    let mut gpu = deep();
    assert_eq!(gpu.launch_whole([10, 11, 12]), [Run, Hold, Hold]);
    gpu.host.close_queue(gpu.queues[&11]);
    gpu.host.close_queue(gpu.queues[&10]);
    assert_eq!((gpu.host.take_released(), gpu.host.timers()), (vec![2, 3], 0));
}

#[test]
fn a_launch_that_another_let_go_takes_room() {
    let mut gpu = deep();
    assert_eq!(gpu.launch_whole([10, 11]), [Run, Hold]);
    gpu.host.overrule(2);
    assert_eq!((gpu.host.take_released(), gpu.host.timers()), (vec![2], 0));
    assert_eq!(gpu.launch_whole([10]), [Hold], "the GPU is overfull");
    assert_eq!(gpu.finish(2), [3]);
}

#[test]
fn a_job_waits_once_for_a_stuck_lane_however_many_launches_follow() {
    let mut gpu = deep();
    assert_eq!(gpu.launch_whole([10]), [Run]);
    gpu.pass(SECOND);
    assert_eq!(gpu.launch_whole([11, 11, 12]), [Hold; 3]);
    gpu.releases_after(PATIENCE, &[2, 3, 4]);
    assert!((0..1000).all(|count| gpu.launch(10 + count % 8, WHOLE_GPU) == Run));
    assert_eq!(gpu.host.timers(), 0);
}

#[test]
fn progress_restarts_the_wait_and_ends_being_stuck() {
    let mut gpu = deep();
    assert_eq!(gpu.launch_whole([10, 10, 10, 11]), [Run, Run, Run, Hold]);
    gpu.pass(70 * MS);
    assert_eq!(gpu.finish(1), []);
    gpu.releases_after(PATIENCE, &[4]);
    gpu.finish(4);
    gpu.finish(2);
    assert_eq!(gpu.launch_whole([11]), [Hold]);
    gpu.releases_after(PATIENCE, &[5]);
}

#[test]
fn a_lane_that_starts_while_others_wait_gets_all_of_the_patience() {
    let mut gpu = deep();
    assert_eq!(gpu.launch_whole([10, 11, 12]), [Run, Hold, Hold]);
    gpu.pass(70 * MS);
    assert_eq!(gpu.finish(1), [2]);
    gpu.releases_after(PATIENCE, &[3]);
}

#[test]
fn a_lane_that_waits_for_the_host_is_not_held_to_its_depth() {
    let mut gpu = Gpu::<false>::new("100ms");
    assert_eq!([1; 3].map(|size| gpu.launch(10, size)), [Run, Run, Hold]);
    gpu.releases_after(PATIENCE, &[3]);
    assert!((0..1000).all(|_| gpu.launch(10, 1) == Run));
}

#[test]
fn other_jobs_keep_their_order_beside_a_job_with_a_stuck_lane() {
    let mut gpu = deep();
    assert_eq!(gpu.launch_whole([10, 11, 20, 21]), [Run, Hold, Hold, Hold]);
    gpu.releases_after(PATIENCE, &[2, 3]);
    assert_eq!(gpu.launch_whole([11, 20]), [Run, Hold]);
    assert_eq!(gpu.finish(3), [4]);
}

#[test]
fn no_launch_is_held_past_four_fifths_of_max_hold() {
    let mut gpu = Gpu::<true>::new("1h");
    assert_eq!(gpu.launch_whole([10, 11]), [Run, Hold]);
    gpu.releases_after(4 * SECOND, &[2]);
    assert_eq!(gpu.launch_whole([12]), [Run], "the lane is stuck");

    let mut gpu = deep();
    assert_eq!(gpu.launch_whole([10; 100]), [Run; 100]);
    assert_eq!(gpu.launch_whole([11]), [Hold]);
    for through in 1..80 {
        assert_eq!([gpu.pass(50 * MS), gpu.finish(through)].concat(), []);
    }
    gpu.releases_after(50 * MS, &[101]);
}

#[test]
fn a_patience_shorter_than_the_gap_between_reports_is_refused() {
    let error = FakeHost::<Admission<ByBytes<true>>>::new(&[("patience", "9ms")]).unwrap_err();
    assert!(error.starts_with("patience: ") && error.contains("give 10ms"), "{error}");
}

/// Random launches, progress and pauses. Then nothing finishes any more, as if all running work waited for held work.
#[test]
fn every_held_launch_is_released_once_and_in_order_even_if_nothing_finishes() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut gpu = Gpu::<false>::new("100ms");
        let (mut held, mut running) = (BTreeMap::new(), BTreeMap::new());
        for step in 0..=100 {
            let queue = random.u32(1..3) * 10 + random.u32(..3);
            let released = match random.u32(..4) {
                // One job's lane is found stuck, and then the other's.
                _ if step == 100 => gpu.pass(2 * PATIENCE),
                0 | 1 => {
                    let verdict = gpu.launch(queue, random.choice([0, 1, HALF, WHOLE_GPU]).unwrap());
                    held.insert(gpu.last, queue);
                    gpu.host.take_released().into_iter().chain((verdict == Run).then_some(gpu.last)).collect()
                }
                2 => match running.iter().find(|&(_, of)| *of == queue).map(|(id, _)| *id) {
                    Some(oldest) => {
                        running.remove(&oldest);
                        gpu.finish(oldest)
                    }
                    None => Vec::new(),
                },
                _ => gpu.pass(random.u64(..60 * MS)),
            };
            for id in released {
                let queue = held.remove(&id).unwrap_or_else(|| panic!("seed {seed}: {id} was not held"));
                assert!(held.range(..id).all(|(_, other)| *other != queue), "seed {seed}: {id} is out of order");
                running.insert(id, queue);
            }
            assert_eq!(gpu.host.timers() > 0, !held.is_empty(), "seed {seed} at {}", gpu.host.now());
        }
        assert_eq!(held, BTreeMap::new(), "seed {seed}");
    }
}
