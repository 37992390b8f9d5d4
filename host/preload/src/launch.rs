//! The path of one launch: wait if told to, forward it, and leave what lets us see it finish.

use std::sync::Arc;

use cugate_core::{LaunchKind, MICROSECOND, Nanos};
use cugate_cuda::{Handle, SUCCESS, Status};
use cugate_ipc::ledger::Counter;

use crate::context::{Context, Event};
use crate::kernel::{Kernel, Work};
use crate::local;
use crate::queue::{Pending, Queue, Wait};
use crate::registry::StreamKey;
use crate::session::{Session, current_context};
use crate::{capture, streams};

pub fn launch(stream: Handle, work: Work, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = Session::start() else { return call() };
    if capture::any() && capture::affects(session.driver, stream) {
        return call();
    }
    let status = if session.is_exiting() {
        call()
    } else {
        local::with(|local| {
            let current = current_context(session.driver);
            let Some(queue) = local.queues.find(session, StreamKey::new(stream, current)) else { return call() };
            let sampler = local.kernels.find(session, queue.context.handle, work);
            let (sample, kernel) = (sampler.is_due(), &sampler.kernel);
            if sample || !queue.is_free() {
                return schedule(queue, kernel, sample, work.bytes, current == queue.context.handle, call);
            }
            let status = call();
            if status == SUCCESS {
                queue.commit_free(kernel, work.bytes);
            }
            status
        })
    };
    if status == SUCCESS {
        let counter = match work.kind {
            LaunchKind::Kernel => Counter::Kernels,
            LaunchKind::Graph => Counter::Graphs,
            LaunchKind::Copy => Counter::Copies,
            LaunchKind::Memset => Counter::Memsets,
        };
        session.ledger.add(local::thread(), counter, 1);
    }
    status
}

/// For a call that returns only when its stream has drained.
pub fn launch_and_wait(stream: Handle, work: Work, call: &dyn Fn() -> Status) -> Status {
    let status = launch(stream, work, call);
    // An empty copy returns at once.
    if work.bytes == 0 { status } else { streams::synchronize(stream, &|| status) }
}

/// Gates and events can go into the stream only `at_home`, with its context current.
#[inline(never)]
fn schedule(
    queue: &Arc<Queue>,
    kernel: &Arc<Kernel>,
    sample: bool,
    bytes: u64,
    at_home: bool,
    call: &dyn Fn() -> Status,
) -> Status {
    let (context, stream) = (&*queue.context, queue.stream);
    let (link, driver) = (context.link, context.link.session.driver);
    let estimate = kernel.estimate();
    let plan = queue.begin(estimate, at_home && context.has_gate());
    let traced = link.is_traced();
    if traced || plan.wait == Wait::Ask {
        kernel.describe(driver, link.ordinal);
    }
    let issued = if traced { cugate_ipc::now() } else { 0 };
    let ticket = match plan.wait {
        Wait::Ask => kernel.shape(bytes).map_or(0, |shape| queue.ask(shape, estimate)),
        Wait::Throttle => {
            queue.throttle();
            0
        }
        Wait::No => 0,
    };

    // The driver is asked as well, in case a capture began by a function that we do not know.
    let insert = (plan.gate || plan.marker || sample) && at_home && !capture::affects(driver, stream);
    if insert && plan.gate && context.insert_gate(stream) {
        link.session.ledger.add(local::thread(), Counter::Gates, 1);
    }
    let observe = insert && !capture::any();
    let start = (observe && sample).then(|| context.record(stream, true)).flatten();
    let called = start.map(|_| cugate_ipc::now());
    let status = call();
    let lead_in = start.zip(called).map_or(0, |(start, called)| lead_in(context, kernel, start, called));
    let launched = status == SUCCESS;
    let end =
        (observe && launched && (plan.marker || start.is_some())).then(|| context.record(stream, start.is_some()));
    let kernel = launched.then(|| kernel.clone());
    queue.commit(Pending { kernel, estimate, ticket, issued, bytes, lead_in, start, end: end.flatten() });
    status
}

/// How long the GPU stood idle after the first event, waiting for the call to hand it the work.
fn lead_in(context: &Context, kernel: &Kernel, start: Event, called: Nanos) -> Nanos {
    // A call that takes longer than this, and any copy, may have been waiting for the work itself.
    let most = match kernel.kind() {
        LaunchKind::Kernel => 20 * MICROSECOND,
        LaunchKind::Graph => 80 * MICROSECOND,
        LaunchKind::Copy | LaunchKind::Memset => return 0,
    };
    let took = (cugate_ipc::now() - called).min(most);
    if capture::relaxed(context.link.session.driver, || context.is_done(start)) { took } else { 0 }
}
