use cugate_sim_gpu::{Finished, Gpu, Nanos, Occupancy, Op, Spec, StreamId};

const SPEC: Spec = Spec { slice: 1000, switch: 10, ..Spec::H100 };

fn full(duration: Nanos) -> Op {
    Op::Run { duration, occupancy: Occupancy::FULL }
}

fn process(gpu: &mut Gpu) -> StreamId {
    let context = gpu.add_context();
    gpu.add_stream(context, 0)
}

fn spans(gpu: &mut Gpu, until: Nanos) -> Vec<(u64, Nanos, Nanos)> {
    std::iter::from_fn(|| gpu.step(until)).map(|done| (done.tag, done.start, done.end)).collect()
}

#[test]
fn a_slice_interrupts_a_kernel_and_an_idle_context_yields() {
    let mut gpu = Gpu::new(SPEC);
    let (batch, server) = (process(&mut gpu), process(&mut gpu));
    gpu.submit(batch, full(5000), 1);
    assert_eq!(spans(&mut gpu, 2500), []);
    gpu.submit(server, full(100), 2);
    assert_eq!(spans(&mut gpu, 9000), [(2, 3010, 3110), (1, 0, 5120)]);
    assert_eq!((gpu.idle_since(), gpu.next_event()), (Some(5120), None));
}

#[test]
fn a_closed_gate_stops_a_context_at_its_next_kernel() {
    let mut gpu = Gpu::new(SPEC);
    let context = gpu.add_context();
    let (batch, server) = (gpu.add_stream(context, 0), process(&mut gpu));
    for (op, tag) in [(full(200), 1), (Op::Gate, 2), (full(200), 3)] {
        gpu.submit(batch, op, tag);
    }
    gpu.step(50);
    gpu.set_gate(context, false);
    gpu.submit(server, full(100), 4);
    assert_eq!(spans(&mut gpu, 5000), [(1, 0, 200), (4, 210, 310)]);
    gpu.set_gate(context, true);
    assert_eq!(spans(&mut gpu, 9000), [(2, 5010, 5010), (3, 5010, 5210)]);
    assert_eq!(gpu.gpu_time(context), 400);
}

#[test]
fn streams_overlap_while_they_fit_and_go_by_priority() {
    let mut gpu = Gpu::new(SPEC);
    let context = gpu.add_context();
    let half = SPEC.occupancy(132, 1024, 0, 32);
    for (tag, priority) in [(1, 0), (2, 0), (3, -1)] {
        let stream = gpu.add_stream(context, priority);
        gpu.submit(stream, Op::Run { duration: 100 * tag, occupancy: half }, tag);
    }
    assert_eq!(spans(&mut gpu, 9000), [(1, 0, 100), (2, 100, 300), (3, 0, 300)]);
}

#[test]
fn a_pause_halts_its_stream_and_those_that_wait_for_it() {
    let mut gpu = Gpu::new(SPEC);
    let (first, second) = (process(&mut gpu), process(&mut gpu));
    let position = gpu.submit(first, Op::Pause, 1);
    gpu.submit(second, Op::After(position), 2);
    assert_eq!(spans(&mut gpu, 100), [(1, 0, 0)]);
    gpu.retry(first);
    assert_eq!(spans(&mut gpu, 200), [(1, 100, 100)]);
    gpu.resume(first);
    assert_eq!(spans(&mut gpu, 300), [(2, 210, 210)]);
}

#[test]
fn removing_a_stream_frees_the_device_and_its_waiters() {
    let mut gpu = Gpu::new(SPEC);
    let (dying, other) = (process(&mut gpu), process(&mut gpu));
    let position = gpu.submit(dying, full(Nanos::MAX), 1);
    gpu.submit(other, Op::After(position), 2);
    gpu.step(100);
    gpu.remove_stream(dying);
    assert_eq!(spans(&mut gpu, 300), [(2, 110, 110)]);
}

/// Random work on six streams of three contexts, run in the steps that `next` chooses.
fn random_run(seed: u64, next: impl Fn(&Gpu) -> Nanos) -> Vec<Finished> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut gpu = Gpu::new(SPEC);
    let contexts = [(); 3].map(|()| gpu.add_context());
    let streams: Vec<_> = (0..6).map(|i| gpu.add_stream(contexts[i % 3], -random.i32(0..2))).collect();
    for tag in 0..300 {
        let op = match random.u8(..8) {
            0 => Op::After(gpu.tail(streams[random.usize(..6)])),
            1 => Op::Gate,
            _ => Op::Run { duration: random.u64(..700), occupancy: Occupancy(random.u32(..80_000)) },
        };
        gpu.submit(streams[random.usize(..6)], op, tag);
    }
    let mut finished = Vec::new();
    while gpu.next_event().is_some() {
        finished.extend(gpu.step(next(&gpu)));
    }
    finished
}

#[test]
fn everything_finishes_once_in_stream_order_however_time_is_stepped() {
    for seed in 0..50 {
        let finished = random_run(seed, |gpu| gpu.next_event().unwrap());
        assert_eq!(finished.len(), 300, "seed {seed}");
        for (i, later) in finished.iter().enumerate() {
            let earlier = finished[..i].iter().rfind(|earlier| earlier.stream == later.stream);
            assert!(earlier.is_none_or(|earlier| earlier.tag < later.tag && earlier.end <= later.start), "seed {seed}");
        }
        assert_eq!(finished, random_run(seed, |gpu| gpu.now() + 37), "seed {seed}");
    }
}
