//! The path of one launch: wait if told to, forward it, and leave what lets us see it finish.

use std::sync::Arc;

use cugate_core::pacer::{Committed, Launched, Sample, Wait};
use cugate_core::{LaunchKind, MICROSECOND};
use cugate_cuda::{Handle, SUCCESS, Status};
use cugate_ipc::ledger::Counter;
use cugate_ipc::now;

use super::estimator::{Estimator, Sampler};
use super::graph::GraphLaunch;
use super::local;
use super::queue::{Detail, Interval, Queue};
use super::registry::Registry;
use super::signature::Signature;
use super::timeline::Traced;
use crate::device::capture;
use crate::process::threads;

/// For a `graph`, `call` is its own.
pub fn launch(
    registry: &'static Registry,
    stream: Handle,
    signature: &mut Signature,
    graph: Option<&GraphLaunch>,
    call: &dyn Fn() -> Status,
) -> Status {
    if capture::takes(registry.driver, stream) {
        return call();
    }
    let status = if registry.process.is_exiting() {
        call()
    } else {
        local::with(|local| {
            let Some(queue) = local.queues.find(registry, stream) else { return call() };
            signature.context = queue.context.identity.handle;
            local
                .samplers
                .with(registry, signature, |sampler| schedule(registry, queue, sampler, signature, graph, call))
        })
    };
    if status == SUCCESS {
        let counter = match signature.kind {
            LaunchKind::Kernel => Counter::Kernels,
            LaunchKind::Graph => Counter::Graphs,
            LaunchKind::Copy => Counter::Copies,
            LaunchKind::Memset => Counter::Memsets,
        };
        registry.process.count(counter, 1);
    }
    registry.monitor.take_offer();
    status
}

/// For a call that returns only when its own work, and so all before it on the stream, has finished.
pub fn launch_and_wait(
    registry: &'static Registry,
    stream: Handle,
    signature: &mut Signature,
    call: &dyn Fn() -> Status,
) -> Status {
    // An empty copy returns at once.
    let waits = signature.bytes > 0 && !registry.process.is_exiting();
    let queue = waits.then(|| local::with(|local| local.queues.find(registry, stream).cloned())).flatten();
    let before = queue.map(|queue| (queue.checkpoint(), queue));
    let status = launch(registry, stream, signature, None, call);
    if let Some((before, queue)) = before.filter(|_| status == SUCCESS) {
        let position = queue.state().pacer.checkpoint_after_own(before);
        queue.synchronized(position, false);
    }
    status
}

#[inline(always)]
fn schedule(
    registry: &Registry,
    queue: &Arc<Queue>,
    sampler: &mut Sampler,
    signature: &Signature,
    graph: Option<&GraphLaunch>,
    call: &dyn Fn() -> Status,
) -> Status {
    let (estimate, sample) = (sampler.estimator.estimate(), sampler.next());
    // A copy's call may last as long as its work, and the queue must stay busy meanwhile.
    let is_plain = sample == Sample::No && sampler.estimator.is_settled() && signature.kind != LaunchKind::Copy;
    let Some(orders) = queue.free_orders().filter(|_| is_plain) else {
        return plan_first(registry, queue, sampler, sample, signature, graph, call);
    };
    let status = call();
    if let Some((plan, committed)) = queue.add(orders, estimate, status == SUCCESS) {
        follow_up(registry, queue, plan.marker && status == SUCCESS, committed);
    }
    status
}

#[inline(always)]
fn follow_up(registry: &Registry, queue: &Arc<Queue>, marker: bool, Committed { watch, hurry }: Committed) {
    if marker && may_record(queue) {
        queue.mark();
    }
    if watch {
        registry.monitor.watch(queue.clone());
    }
    if hurry {
        registry.process.wakeup.hurried.raise();
    }
}

/// The driver is asked as well, in case a capture began by a function that we do not know.
fn may_record(queue: &Queue) -> bool {
    !capture::any() && !capture::affects(queue.context.driver, queue.stream)
}

/// Makes a launch that may need something done before it.
#[inline(never)]
fn plan_first(
    registry: &Registry,
    queue: &Arc<Queue>,
    sampler: &mut Sampler,
    sample: Sample,
    signature: &Signature,
    graph: Option<&GraphLaunch>,
    call: &dyn Fn() -> Status,
) -> Status {
    let estimate = sampler.estimator.estimate();
    let (orders, plan) = queue.begin(estimate, sample, signature.chained);
    if sample != Sample::No {
        sampler.answered(plan.timed);
    }
    let (line, context, estimator) = (queue.link.line, &*queue.context, &sampler.estimator);
    let shape = || estimator.shape(context.driver, context.identity.ordinal, signature.bytes);
    let traced = line.tracer.is_on().then(|| Traced { shape: shape(), issued: now(), thread: threads::id() });
    let mut ticket = 0;
    match plan.wait {
        Wait::Ask => ticket = queue.ask(shape(), estimate),
        Wait::Throttle => throttle(queue),
        Wait::No => {}
    }
    let stops = graph.filter(|_| plan.gated).and_then(|graph| graph.use_twin(registry, queue, estimate));
    if plan.gate && !capture::affects(context.driver, queue.stream) && context.insert_gate(queue.stream) {
        line.process.count(Counter::Gates, 1);
    }
    let (status, interval) =
        if plan.timed && may_record(queue) { timed(queue, estimator, call) } else { (call(), None) };

    let accepted = status == SUCCESS;
    if let Some(stops) = stops.filter(|_| accepted) {
        queue.state().pacer.take_room(stops.entries);
    }
    let detailed = accepted && (interval.is_some() || traced.is_some() || !estimator.is_settled());
    let detail = detailed.then(|| Box::new(Detail { estimator: estimator.clone(), interval, traced, stops }));
    // On a stream that cannot be queried, a launch that a look found without its marker would be presumed finished.
    let (marker, at_once) = (plan.marker && accepted, !context.can_query(queue.stream));
    let own_marker = (marker && at_once && may_record(queue)).then(|| queue.record_marker()).flatten();
    if let Some(committed) = queue.commit(orders, Launched { accepted, estimate, ticket, detail }, own_marker) {
        follow_up(registry, queue, marker && !at_once, committed);
    }
    status
}

fn throttle(queue: &Queue) {
    loop {
        queue.look(false);
        if queue.state().pacer.throttle(now(), queue.orders().mode, queue.link.line.max_hold()).is_none() {
            return;
        }
        threads::sleep(10 * MICROSECOND);
    }
}

fn timed(queue: &Queue, estimator: &Estimator, call: &dyn Fn() -> Status) -> (Status, Option<Interval>) {
    let context = &queue.context;
    let Some(start) = context.record(queue.stream, true) else { return (call(), None) };
    let (called, status, returned) = (now(), call(), now());
    // A call that takes longer than this, and any copy, may have been waiting for the work itself.
    let took = (returned - called).min(match estimator.kind() {
        LaunchKind::Kernel => 20 * MICROSECOND,
        LaunchKind::Graph => 80 * MICROSECOND,
        LaunchKind::Copy | LaunchKind::Memset => 0,
    });
    // Another thread may have begun a capture while the call waited.
    let goes_on = status == SUCCESS && !capture::any();
    // If the GPU has passed the first event already, it stood idle until the call handed it the work.
    let stood_idle = goes_on && took > 0 && capture::relaxed(context.driver, || context.is_done(start));
    let end = goes_on.then(|| context.record(queue.stream, true)).flatten();
    context.recycle(end.is_none().then_some(start));
    let (lead_in, host_time) = if stood_idle { (took, took + now() - returned) } else { (0, 0) };
    (status, end.map(|end| Interval { start, end, lead_in, host_time }))
}
