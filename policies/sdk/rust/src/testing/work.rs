//! Work begins, is launched and finishes.

use super::world::{Asked, NO_BACKLOG};
use super::{FakeHost, LaunchSpec};
use crate::*;

/// What a launch that has not been measured counts as.
const UNKNOWN_DURATION: Nanos = 100 * MICROSECOND;

fn duration(launch: &Launch) -> Nanos {
    if launch.estimate == 0 { UNKNOWN_DURATION } else { launch.estimate }
}

/// Work.
impl<P: Policy> FakeHost<P> {
    /// The job's first queue has work, until [`idle`](Self::idle).
    #[track_caller]
    pub fn busy(&mut self, job: JobId) {
        self.queue_busy(self.queue(job));
    }

    /// The work of all its queues has finished.
    #[track_caller]
    pub fn idle(&mut self, job: JobId) {
        self.world.job(job);
        for queue in self.world.queue_ids(job) {
            self.queue_idle(queue);
        }
    }

    /// The queue has work, until [`queue_idle`](Self::queue_idle).
    #[track_caller]
    pub fn queue_busy(&mut self, queue: QueueId) {
        let state = self.world.queue_mut(queue);
        let job = state.queue.job;
        if !std::mem::replace(&mut state.busy, true) {
            self.tell(|policy| policy.queue_busy(job, queue));
            if self.world.queues_of(job).filter(|state| state.busy).count() == 1 {
                self.tell(|policy| policy.job_busy(job));
            }
            self.settle();
        }
    }

    /// All its work has finished. It panics if a launch of the queue is held.
    #[track_caller]
    pub fn queue_idle(&mut self, queue: QueueId) {
        assert!(self.world.queue(queue).held.is_empty(), "a queue cannot go idle while it has a held launch");
        self.become_idle(queue);
        self.settle();
    }

    pub(super) fn become_idle(&mut self, queue: QueueId) {
        self.tell_pending(queue, NO_BACKLOG);
        let Queue { job, .. } = self.world.queue(queue).queue;
        if let launches @ 1.. = self.world.queue(queue).running.len() {
            self.report(queue, launches as u32, 0);
        }
        if std::mem::take(&mut self.world.queue_mut(queue).busy) {
            self.tell(|policy| policy.queue_idle(job, queue));
            if !self.world.queues_of(job).any(|state| state.busy) {
                self.tell(|policy| policy.job_idle(job));
            }
        }
    }

    /// The queue is busy, and has this much [`pending`]. Work that finishes is then taken off that.
    #[track_caller]
    pub fn set_pending(&mut self, queue: QueueId, launches: u32, time: Nanos) {
        self.queue_busy(queue);
        self.tell_pending(queue, Backlog { launches, time });
        self.settle();
    }

    pub(super) fn tell_pending(&mut self, queue: QueueId, backlog: Backlog) {
        let state = self.world.queue_mut(queue);
        let job = state.queue.job;
        if std::mem::replace(&mut state.pending, backlog) != backlog {
            self.tell(|policy| policy.pending_changed(job, queue, backlog));
        }
    }

    /// Makes the queue busy, and launches on it. The launch runs or [is held](Self::is_held), by the queue's mode and
    /// the policy's verdict, and is pending either way. Launches are numbered from 1.
    #[track_caller]
    pub fn launch(&mut self, queue: QueueId, mut spec: LaunchSpec) -> LaunchId {
        self.queue_busy(queue);
        self.world.last_launch += 1;
        let (state, id, launch) = (self.world.queue(queue), self.world.last_launch, &mut spec.launch);
        (launch.id, launch.job, launch.queue, launch.thread) = (id, state.queue.job, queue, state.queue.thread);
        if launch.kind != LaunchKind::Kernel {
            let none = Dim3 { x: 0, y: 0, z: 0 };
            (launch.grid, launch.block, launch.shared_memory, launch.registers) = (none, none, 0, 0);
        }
        let (mode, Backlog { launches, time }) = (self.world.mode_of(state), state.pending);
        let pending = Backlog { launches: launches.saturating_add(1), time: time.saturating_add(duration(launch)) };
        let told = mode == Mode::Ask;
        if if told { self.tell_of(&spec, P::launch) == Verdict::Run } else { mode != Mode::Closed } {
            self.release(queue, LaunchId::MAX, false);
            self.world.queue_mut(queue).running.push_back(Asked { spec, told });
        } else {
            self.world.queue_mut(queue).held.push_back(Asked { spec, told });
        }
        self.tell_pending(queue, pending);
        self.settle();
        id
    }

    /// Lets a held launch run without the policy's word, as the watchdog would.
    #[track_caller]
    pub fn overrule(&mut self, launch: LaunchId) {
        self.release(self.world.holder_of(launch).expect("that launch is not held"), launch, false);
        self.settle();
    }

    /// A running launch finishes, with the earlier ones of its queue, each in its estimated time. The queue stays busy.
    #[track_caller]
    pub fn finish(&mut self, launch: LaunchId) {
        let runs = |asked: &Asked| asked.spec.launch.id == launch;
        let state = self.world.queues.values().find(|state| state.running.iter().any(runs));
        let state = state.expect("that launch is not running");
        let done = state.running.iter().map(|asked| &asked.spec.launch).take_while(|it| it.id <= launch);
        self.complete(state.queue.id, done.clone().count() as u32, done.map(duration).sum());
    }

    /// The queue is busy, and reports that its oldest launches took this much GPU time. The clock does not move.
    #[track_caller]
    pub fn complete(&mut self, queue: QueueId, launches: u32, gpu_time: Nanos) {
        self.queue_busy(queue);
        let before = self.world.queue(queue).pending;
        let time = before.time.saturating_sub(gpu_time);
        self.tell_pending(
            queue,
            Backlog { launches: before.launches.saturating_sub(launches).max((time > 0).into()), time },
        );
        self.report(queue, launches, gpu_time);
        self.settle();
    }

    fn report(&mut self, queue: QueueId, launches: u32, gpu_time: Nanos) {
        let state = self.world.queue_mut(queue);
        let done = state.running.drain(..state.running.len().min(launches as usize));
        let through = done.filter(|asked| asked.told).map(|asked| asked.spec.launch.id).max().unwrap_or(0);
        let job = state.queue.job;
        self.world.job_mut(job).gpu_time += gpu_time;
        self.tell(|policy| policy.completed(&Work { job, queue, launches, gpu_time, through }));
    }

    /// Lets time pass on a GPU that the busy queues share equally, unless they are kept back. Each reports one launch a
    /// millisecond, and at each timer. None runs out of work.
    pub fn run(&mut self, time: Nanos) {
        let end = self.world.now.saturating_add(time);
        while self.world.now < end {
            let next = self.world.first_timer().map_or(end, |(due, _)| due.min(end));
            let step = (next - self.world.now).min(MILLISECOND);
            let running = self.world.queues.values().filter(|state| self.world.runs(state));
            let running: Vec<_> = running.map(|state| state.queue.id).collect();
            self.world.pass_to(self.world.now + step);
            for &queue in &running {
                self.complete(queue, 1, step / running.len() as Nanos);
            }
            self.advance(0);
        }
    }
}
