//! One instance of a policy following another: swaps, restarts after a fault, and ejection.

use std::collections::VecDeque;

use super::{Scheduler, Seat};
use crate::event::Notice;
use crate::policy::{Action, Fault, Hook, Policy, StartError};
use crate::residency::Direction;
use crate::tenancy::Whereabouts;
use crate::timers::Timers;
use crate::types::*;
use crate::watchdog::Strikes;
use crate::world::{World, sorted};

/// This many faults within the window eject a policy.
const FAULTS_TO_EJECT: usize = 3;
const FAULT_WINDOW: Nanos = 60 * SECOND;

impl Scheduler {
    /// Puts a policy in charge, in one step. On an error the present one stays, and nothing has changed.
    pub fn install(&mut self, now: Nanos, mut policy: Box<dyn Policy>, settings: &Pairs) -> Result<(), StartError> {
        self.set_clock(now);
        let now = self.world.now;
        let setup = Setup {
            settings: policy.description().resolve(settings)?,
            device: self.device.clone(),
            placement: self.placement,
            max_hold: self.rules.max_hold,
        };
        let mut actions = Vec::new();
        policy.start(now, &setup, &mut actions)?;
        let briefed = match self.saved_state(&policy.description().name) {
            Some((version, saved)) => policy.call(now, Hook::Restore { version, saved: &saved }, &mut actions),
            None => Ok(true),
        }
        .and_then(|_| replay(&self.world, policy.as_mut(), &mut actions));
        if let Err(fault) = briefed {
            self.settle();
            return Err(fault.into());
        }

        if self.fault.take().is_some() {
            self.record.faults += 1;
        }
        let swap = !self.record.sha256.is_empty();
        let record = &mut self.record;
        record.name.clone_from(&policy.description().name);
        record.sha256 = policy.sha256().into();
        record.settings = setup.settings.iter().cloned().collect();
        record.reloads += u64::from(swap);
        record.ejected = false;
        let notice = Notice::Installed { name: record.name.clone(), sha256: record.sha256.clone(), swap };
        self.notify(notice);
        self.pardon_all();
        self.seat = Some(Seat { policy, setup, faults: VecDeque::new() });
        self.take_over(actions);
        self.settle();
        Ok(())
    }

    /// The present policy's state and its version, if it has this name and saves any.
    fn saved_state(&mut self, name: &str) -> Option<(u32, Vec<u8>)> {
        let policy = &mut self.seat.as_mut().filter(|seat| seat.policy.description().name == name)?.policy;
        match policy.save(self.world.now) {
            Ok(saved) => (!saved.is_empty()).then(|| (policy.description().state_version, saved)),
            Err(fault) => {
                self.record.last_fault = Some(fault.0.clone());
                self.fault = Some(fault.clone());
                self.notify(Notice::Log(format!("its state is lost, because saving it failed: {fault}")));
                None
            }
        }
    }

    /// Replaces the last instance's modes, timers and metrics with the actions of a new one.
    fn take_over(&mut self, actions: Vec<Action>) {
        self.world.forget_policy();
        self.timers = Timers::default();
        self.record.metrics.clear();
        self.actions = actions;
    }

    /// Clears the watchdog's exemptions and strikes, which were against the previous policy.
    fn pardon_all(&mut self) {
        self.exemptions = Timers::default();
        for id in sorted(&self.world.jobs) {
            self.world.set_exempt(id, false);
            let now = self.world.now;
            let job = self.world.job(id);
            job.strikes = Strikes::default();
            job.tenancy.history.pardon();

            job.progress.close_window(now, now);
        }
        self.world.window_start = self.world.window_start.map(|_| self.world.now);
    }

    /// Replaces an instance that faulted, or ejects the policy if that keeps happening.
    pub(super) fn recover(&mut self, fault: Fault) {
        let Some(seat) = &mut self.seat else { return };
        let now = self.world.now;
        self.record.faults += 1;
        self.record.last_fault = Some(fault.0.clone());
        seat.faults.retain(|at| now - at < FAULT_WINDOW);
        seat.faults.push_back(now);
        if seat.faults.len() >= FAULTS_TO_EJECT {
            self.notify(Notice::Faulted(fault.clone()));
            return self.eject(format!("it failed {FAULTS_TO_EJECT} times within a minute: {fault}"));
        }
        let mut actions = Vec::new();
        let restarted = match seat.policy.start(now, &seat.setup, &mut actions) {
            Ok(()) => replay(&self.world, seat.policy.as_mut(), &mut actions),
            Err(error) => Err(Fault(error.to_string())),
        };
        self.notify(Notice::Faulted(fault));
        match restarted {
            Ok(()) => self.take_over(actions),
            Err(fault) => self.fault = Some(fault),
        }
    }

    pub(super) fn eject(&mut self, cause: String) {
        self.seat = None;
        self.record.ejected = true;
        self.record.last_fault = Some(cause.clone());
        self.notify(Notice::Ejected { cause });
        self.pardon_all();
        self.take_over(Vec::new());
    }
}

/// Tells a fresh instance the live state. Held launches follow once its modes are known.
fn replay(world: &World, policy: &mut dyn Policy, actions: &mut Vec<Action>) -> Result<(), Fault> {
    let mut tell = |hook: Hook<'_>| policy.call(world.now, hook, actions);
    if let Some(free) = world.card.free {
        tell(Hook::CardChanged(free))?;
    }
    for id in sorted(&world.jobs) {
        let job = &world.jobs[&id];
        tell(Hook::JobJoined(&job.job))?;
        for client in job.clients.iter().map(|client| &world.clients[client]) {
            tell(Hook::ClientJoined(&client.client))?;
            for queue in &client.queues {
                tell(Hook::QueueOpened(&world.queues[queue].queue))?;
            }
        }
        if job.memory > 0 {
            tell(Hook::MemoryChanged(id, job.memory))?;
        }
        if let Some(Whereabouts { on_card, off_card, fixed }) = job.tenancy.told {
            tell(Hook::ResidencyChanged { job: id, on_card, off_card, fixed })?;
        }
        if let Some(moving) = job.tenancy.moving {
            tell(Hook::MoveBegan { job: id, out: moving.direction == Direction::Out })?;
        }
        if job.tenancy.lacks > 0 {
            tell(Hook::RoomWanted(id, job.tenancy.lacks))?;
        }
        for (key, value) in job.hints.iter() {
            tell(Hook::Hint { job: id, key, value })?;
        }
        let queues = job.clients.iter().flat_map(|client| &world.clients[client].queues);
        for (index, state) in queues.map(|queue| &world.queues[queue]).filter(|state| state.busy).enumerate() {
            tell(Hook::QueueBusy(id, state.queue.id))?;
            if index == 0 {
                tell(Hook::JobBusy(id))?;
            }
            for asked in &state.running {
                tell(Hook::LaunchStarted(&asked.launch))?;
            }
        }
    }
    Ok(())
}
