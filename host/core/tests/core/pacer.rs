//! A queue's pacer under random launches from several threads, changes of mode, waits and a GPU of any speed.

use cugate_core::pacer::*;
use cugate_core::{MICROSECOND, MILLISECOND, Mode, Nanos, SECOND, Ticket};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MAX_HOLD: Nanos = 5 * SECOND;

/// A marker is the number of launches that are ahead of it in the stream, and a detail is a launch's index there.
type Subject = Pacer<usize, usize>;

fn orders(mode: Mode, has_gate: bool) -> Orders {
    Orders { mode, stopped: mode == Mode::Closed, openings: 0, has_gate, awaited: Awaited::No }
}

#[derive(Clone, Debug)]
enum Step {
    Orders(Orders),
    Begin(Nanos, Sample),
    /// Takes one of the calls that are under way to its next stage.
    Continue(usize, bool),
    Run(usize),
    Pass(Nanos),
    Synchronize,
    Settle(usize),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let mode = prop::sample::select(&[Mode::Open, Mode::Gated, Mode::Gated, Mode::Closed, Mode::Ask][..]);
    let awaited = prop::sample::select(&[Awaited::No, Awaited::Yes, Awaited::IfAsked][..]);
    let orders = (mode, any::<[bool; 2]>(), awaited).prop_map(|(mode, [stopped, has_gate], awaited)| {
        Step::Orders(Orders { mode, stopped: stopped && mode == Mode::Closed, openings: 0, has_gate, awaited })
    });
    let estimate = prop_oneof![Just(0), 1..40 * MICROSECOND, 1..3 * MILLISECOND];
    let sample = prop::sample::select(&[Sample::No, Sample::No, Sample::No, Sample::Due, Sample::Needed][..]);
    let step = prop_oneof![
        1 => orders,
        8 => (estimate, sample).prop_map(|(estimate, sample)| Step::Begin(estimate, sample)),
        24 => (any::<usize>(), prop::bool::weighted(0.95)).prop_map(|(call, accepted)| Step::Continue(call, accepted)),
        3 => (0..12usize).prop_map(Step::Run),
        4 => (0..3 * MILLISECOND).prop_map(Step::Pass),
        1 => Just(Step::Synchronize),
        4 => any::<usize>().prop_map(Step::Settle),
    ];
    prop::collection::vec(step, 0..400)
}

enum Call {
    Planned(Plan, Nanos, Ticket),
    Submitted(Plan, Launched<usize>, usize),
    Marking(Position),
    Recorded(Position, usize),
}

/// The pacer, with what really happens beside what it has reported.
struct World {
    pacer: Subject,
    orders: Orders,
    now: Nanos,
    calls: Vec<Call>,
    unsettled: Vec<(Finished<usize, usize>, Option<Position>)>,
    /// How many launches are in the stream, and how many of them have run.
    submitted: usize,
    run: usize,
    /// By position, the launch's index in the stream.
    committed: Vec<usize>,
    watched: bool,
    reported_busy: bool,
    markers_out: usize,
    details_out: usize,
    /// Launches, GPU time and the last ticket.
    expected: [u64; 3],
    reported: [u64; 3],
}

impl World {
    fn new() -> Self {
        Self {
            pacer: Pacer::new(None, false, true),
            orders: orders(Mode::Open, true),
            now: SECOND,
            calls: Vec::new(),
            unsettled: Vec::new(),
            submitted: 0,
            run: 0,
            committed: Vec::new(),
            watched: false,
            reported_busy: false,
            markers_out: 0,
            details_out: 0,
            expected: [0; 3],
            reported: [0; 3],
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Orders(orders) => self.orders = orders,
            Step::Begin(estimate, sample) => self.begin(estimate, sample),
            Step::Continue(call, accepted) if !self.calls.is_empty() => self.advance(call % self.calls.len(), accepted),
            Step::Run(count) => self.run = self.submitted.min(self.run + count),
            Step::Pass(time) => {
                self.now += time;
                self.visit();
            }
            Step::Synchronize => {
                let position = self.pacer.checkpoint();
                self.run = self.submitted;
                self.finish(position, Some(position));
            }
            Step::Settle(index) if !self.unsettled.is_empty() => self.settle(index % self.unsettled.len()),
            Step::Continue(..) | Step::Settle(_) => {}
        }
    }

    fn begin(&mut self, estimate: Nanos, sample: Sample) {
        let Orders { mode, stopped, has_gate, .. } = self.orders;
        assert_eq!(self.pacer.begin(|| self.now), !std::mem::replace(&mut self.reported_busy, true));
        let plan = self.pacer.plan(self.orders, estimate, sample, false);
        let held = mode == Mode::Ask || mode == Mode::Closed && !(stopped && has_gate);
        assert_eq!(plan.wait == Wait::Ask, held);
        assert!(plan.wait != Wait::Throttle || mode == Mode::Gated && !has_gate);
        assert!(!plan.gate || has_gate && !held && mode != Mode::Open);
        assert!(plan.timed == (sample == Sample::Needed) || sample == Sample::Due);
        self.expected[2] += u64::from(held);
        self.calls.push(Call::Planned(plan, estimate, if held { self.expected[2] } else { 0 }));
    }

    fn advance(&mut self, call: usize, accepted: bool) {
        let next = match self.calls.swap_remove(call) {
            Call::Planned(plan, estimate, ticket) => {
                self.submitted += 1;
                let detail = plan.timed.then_some(self.submitted - 1);
                Call::Submitted(plan, Launched { accepted, estimate, ticket, detail }, self.submitted - 1)
            }
            Call::Submitted(plan, launch, index) => {
                self.expected[0] += u64::from(launch.accepted);
                self.expected[1] += u64::from(launch.accepted) * launch.estimate;
                self.details_out += usize::from(launch.detail.is_some());
                self.committed.push(index);
                let watch = self.pacer.commit(|| self.now, self.orders, launch).watch;
                assert_eq!(watch, !std::mem::replace(&mut self.watched, true));
                if !plan.marker {
                    return;
                }
                Call::Marking(self.pacer.checkpoint())
            }
            Call::Marking(position) => Call::Recorded(position, self.submitted),
            Call::Recorded(position, marker) => {
                return self.markers_out += usize::from(self.pacer.mark(position, marker).is_none());
            }
        };
        self.calls.push(next);
    }

    fn visit(&mut self) {
        match self.pacer.visit(self.now, self.orders, false) {
            Visit::NotDue => return,
            Visit::Leave => return self.watched = false,
            Visit::Rest => {}
            Visit::Look { tail, .. } => {
                let look = self.pacer.look(self.now, self.orders, tail);
                self.finish(look.reached(|ahead| ahead <= self.run, || Some(self.run == self.submitted)), None);
            }
        }
        assert!((1..=8 * MILLISECOND).contains(&(self.pacer.plan_visit(self.now, self.orders) - self.now)));
    }

    fn finish(&mut self, position: Position, waited_for: Option<Position>) {
        let finished = self.pacer.take_finished(self.now, position);
        assert!(self.pacer.finished() >= position);
        let taken = &self.committed[..self.pacer.finished() as usize];
        assert!(taken.iter().all(|index| *index < self.run), "work counts as finished before it has run");
        self.markers_out -= finished.markers.len();
        self.details_out -= finished.batches.iter().filter(|batch| batch.detail.is_some()).count();
        self.unsettled.push((finished, waited_for));
    }

    fn settle(&mut self, index: usize) {
        let (finished, waited_for) = self.unsettled.swap_remove(index);
        let progress = self.pacer.settle(self.now, &finished, waited_for);
        assert!(!progress.synchronized || waited_for.is_some());
        if let Some(Completed { launches, gpu_time, through }) = progress.completed {
            assert!(self.reported_busy, "work finished on a queue that is said to be idle");
            let [count, time, ticket] = self.reported;
            self.reported = [count + u64::from(launches), time + gpu_time, ticket.max(through)];
        }
        if progress.idle {
            assert!(std::mem::take(&mut self.reported_busy));
            assert_eq!((self.reported, self.run), (self.expected, self.submitted), "idle before all was reported");
        }
    }

    /// Ends every call and lets the GPU finish. From then on only visits can find that out.
    fn come_to_rest(&mut self) {
        while !self.calls.is_empty() {
            self.advance(0, true);
        }
        self.run = self.submitted;
        for _ in 0..4 {
            self.take(Step::Pass(8 * MILLISECOND));
            while !self.unsettled.is_empty() {
                self.settle(0);
            }
        }
    }
}

/// Launches on one thread, and marks where the plan says so. Gives the plan.
fn launch(pacer: &mut Subject, now: Nanos, orders: Orders, estimate: Nanos, sample: Sample) -> Plan {
    pacer.begin(|| now);
    let plan = pacer.plan(orders, estimate, sample, false);
    commit(pacer, orders, estimate, plan);
    plan
}

fn commit(pacer: &mut Subject, orders: Orders, estimate: Nanos, plan: Plan) {
    pacer.commit(
        || unreachable!("nothing was asked"),
        orders,
        Launched { accepted: true, estimate, ticket: 0, detail: None },
    );
    if plan.marker {
        let position = pacer.checkpoint();
        assert_eq!(pacer.mark(position, position as usize), None);
    }
}

fn finish(pacer: &mut Subject, now: Nanos, position: Position) -> Nanos {
    let finished = pacer.take_finished(now, position);
    pacer.settle(now, &finished, None);
    finished.stalled
}

/// Makes launches while nothing finishes, as when the first kernel waits for the thread. Gives the time they took.
fn throttled(pacer: &mut Subject, estimate: Nanos, launches: u32) -> Nanos {
    let (orders, mut now) = (orders(Mode::Gated, false), SECOND);
    for _ in 0..launches {
        pacer.begin(|| now);
        let plan = pacer.plan(orders, estimate, Sample::No, false);
        while let Some(until) =
            (plan.wait == Wait::Throttle).then(|| pacer.throttle(now, orders.mode, MAX_HOLD)).flatten()
        {
            now = until;
        }
        commit(pacer, orders, estimate, plan);
    }
    now - SECOND
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn all_work_is_reported_once_and_only_after_it_has_run(steps in steps()) {
        let mut world = World::new();
        steps.into_iter().for_each(|step| world.take(step));
        world.come_to_rest();
        prop_assert_eq!(world.reported, world.expected);
        prop_assert!(!world.reported_busy && !world.watched);
        prop_assert_eq!((world.markers_out, world.details_out), (0, 0));
    }

    #[test]
    fn a_gated_queue_stops_within_the_spacing_or_about_one_launch(
        launches in prop::collection::vec((1..90 * MICROSECOND, prop::bool::weighted(0.9)), 1..200),
    ) {
        let (mut pacer, mut since_gate) = (Subject::new(None, false, true), None);
        for (estimate, gated) in launches {
            let mode = if gated { Mode::Gated } else { Mode::Open };
            let plan = launch(&mut pacer, 0, orders(mode, true), estimate, Sample::No);
            let too_far = since_gate.is_none_or(|time| time >= GATE_SPACING / 2 && time + estimate > GATE_SPACING);
            prop_assert_eq!(plan.gate, gated && too_far);
            since_gate = gated.then(|| estimate + since_gate.filter(|_| !plan.gate).unwrap_or(0));
            prop_assert!(since_gate <= Some(GATE_SPACING.max(GATE_SPACING / 2 + estimate)));
        }
    }

    #[test]
    fn work_that_waits_for_its_throttled_thread_is_soon_free(estimate in 0..100 * SECOND, launches in 1..=1024u32) {
        prop_assert!(throttled(&mut Subject::new(None, false, true), estimate, launches) <= 300 * MILLISECOND);
    }
}

#[test]
fn a_throttled_thread_waits_for_work_that_is_not_overdue() {
    let (mut pacer, orders) = (Subject::new(None, false, true), orders(Mode::Gated, false));
    assert_eq!(throttled(&mut pacer, MILLISECOND, 2), 0);
    pacer.begin(|| SECOND);
    assert_eq!(pacer.plan(orders, MILLISECOND, Sample::No, false).wait, Wait::Throttle);
    assert_eq!(pacer.throttle(SECOND, orders.mode, MAX_HOLD), Some(SECOND + 18 * MILLISECOND));
    assert_eq!(finish(&mut pacer, SECOND + MILLISECOND, 1), 0);
    assert_eq!(pacer.throttle(SECOND + MILLISECOND, orders.mode, MAX_HOLD), None);
}

#[test]
fn a_wait_that_the_throttle_caused_is_not_learned() {
    // Work that goes on long after the thread was let go was not waiting for it.
    for (ends_after, stalled) in [(MILLISECOND, 28 * MILLISECOND), (50 * MILLISECOND, 0)] {
        let mut pacer = Subject::new(None, false, true);
        assert_eq!(throttled(&mut pacer, MILLISECOND, 5), 28 * MILLISECOND);
        assert_eq!(finish(&mut pacer, SECOND + 28 * MILLISECOND + ends_after, 5), stalled);
    }
}

#[test]
fn gates_thin_out_while_nobody_closes_them_unless_their_spacing_is_fixed() {
    let fixed = 120 * MICROSECOND;
    for (spacing, under_mps, [close, calm]) in [
        (None, false, [GATE_SPACING, CALM_GATE_SPACING]),
        (None, true, [20 * MICROSECOND, CALM_GATE_SPACING]),
        (Some(fixed), false, [fixed; 2]),
        (Some(fixed), true, [fixed; 2]),
    ] {
        let mut pacer = Subject::new(spacing, under_mps, true);
        launch(&mut pacer, 0, orders(Mode::Open, true), 1, Sample::No);
        let cases = [(0, 1, close), (CALM - 1, 1, close), (CALM, 1, calm), (CALM, 2, close), (2 * CALM, 2, calm)];
        for (now, openings, expected) in cases {
            let orders = Orders { openings, ..orders(Mode::Gated, true) };
            assert_ne!(pacer.visit(now, orders, false), Visit::NotDue);
            let gates = (0..24).filter(|_| launch(&mut pacer, now, orders, 10 * MICROSECOND, Sample::No).gate).count();
            assert_eq!(gates as Nanos, 240 * MICROSECOND / expected, "at {now}, after {openings} openings");
        }
    }
}

/// A second of launches that the GPU finishes at once, or never. Gives the timings, looks and looks at the tail.
fn a_second_of_launching(mode: Mode, gpu_keeps_up: bool) -> [u32; 3] {
    let (mut pacer, orders, mut counts) = (Subject::new(None, false, true), orders(mode, true), [0; 3]);
    for step in 0..20_000 {
        let now = SECOND + step * 50 * MICROSECOND;
        counts[0] += u32::from(launch(&mut pacer, now, orders, 40 * MICROSECOND, Sample::Due).timed);
        let visit = pacer.visit(now, orders, false);
        if let Visit::Look { tail, urgent } = visit {
            counts[1] += 1;
            counts[2] += u32::from(tail || urgent);
            let run = if gpu_keeps_up { step } else { step / 2 };
            let reached = pacer.look(now, orders, tail).reached(|ahead| ahead as u64 <= run, || None);
            finish(&mut pacer, now, reached);
        }
        if visit != Visit::NotDue {
            pacer.plan_visit(now, orders);
        }
    }
    counts
}

#[test]
fn a_thread_that_is_the_bottleneck_is_seldom_interrupted() {
    assert_eq!(a_second_of_launching(Mode::Open, true), [115, 124, 0]);
    assert_eq!(a_second_of_launching(Mode::Gated, true), [115, 499, 0]);
}

#[test]
fn a_thread_that_is_well_ahead_times_all_that_is_due() {
    assert!(a_second_of_launching(Mode::Gated, false)[0] > 19_000);
}
