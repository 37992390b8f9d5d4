//! One instance of a policy following another: swaps, restarts after a fault, ejection and the fallback.

use super::briefing::replay;
use super::{Scheduler, Seat};
use crate::cause::Cause;
use crate::event::Notice;
use crate::policy::{Action, Fault, Hook, Policy, StartError};
use crate::status::Predecessor;
use crate::tenure::{Appointment, Ejection, Health, Reason, Tenure, TermId};
use crate::timers::Timers;
use crate::types::*;
use crate::watchdog::Strikes;
use crate::world::sorted;

/// This many faults within the window eject a policy.
const FAULTS_TO_EJECT: usize = 3;
const FAULT_WINDOW: Nanos = 60 * SECOND;

/// A policy that has started and knows the live state, but is not yet in charge.
pub struct Candidate {
    term: TermId,
    policy: Box<dyn Policy>,
    setup: Setup,
    actions: Vec<Action>,
}

impl Scheduler {
    /// Puts a policy in charge, in one step. On an error the present one stays, and nothing has changed.
    pub fn install(&mut self, now: Nanos, policy: Box<dyn Policy>, settings: &Pairs) -> Result<(), StartError> {
        match self.prepare(now, Appointment { term: 0, policy, settings: settings.clone() }) {
            Ok(candidate) => {
                self.commit(candidate);
                Ok(())
            }
            Err(error) => {
                self.abandon();
                Err(error)
            }
        }
    }

    /// The half of a change that can fail. Whatever it gives, [`Self::commit`] or [`Self::abandon`] comes next.
    pub fn prepare(&mut self, now: Nanos, appointment: Appointment) -> Result<Candidate, StartError> {
        self.set_clock(now);
        let (now, Appointment { term, mut policy, settings }) = (self.world.now, appointment);
        let setup = Setup {
            settings: policy.description().resolve(&settings)?,
            device: self.device.clone(),
            placement: self.placement,
            max_hold: self.rules.max_hold,
        };
        let mut actions = Vec::new();
        policy.start(now, &setup, &mut actions)?;
        if let Some((version, saved)) = self.saved_state(&policy.description().name) {
            policy.call(now, Hook::Restore { version, saved: &saved }, &mut actions)?;
        }
        replay(&self.world, policy.as_mut(), &mut actions)?;
        Ok(Candidate { term, policy, setup, actions })
    }

    pub fn commit(&mut self, candidate: Candidate) {
        self.seat_candidate(candidate);
        self.settle();
    }

    /// Restarts the present policy, if saving its state for the candidate made it fault.
    pub fn abandon(&mut self) {
        self.settle();
    }

    /// Names the policy that takes over, in the same step, if the present one is ejected.
    pub fn set_standby(&mut self, standby: Option<Appointment>) {
        self.standby = standby;
    }

    /// Lets everything run, because the policy of this name and hash was ejected elsewhere and has no fallback.
    pub fn dismiss(&mut self, now: Nanos, name: &str, sha256: &str, cause: &str) {
        self.set_clock(now);
        if self.record.sha256 != sha256 {
            self.begin_record(name, sha256);
        }
        if !self.record.ejected {
            self.vacate(cause.into(), None);
            self.settle();
        }
    }

    /// The term of the policy in charge.
    pub fn term(&self) -> Option<TermId> {
        self.seat.as_ref().map(|seat| seat.term)
    }

    pub fn has_ejections(&self) -> bool {
        !self.ejections.is_empty()
    }

    /// Gives an account of each term that was ejected since the last call, and then of the present one.
    pub fn take_tenures(&mut self, now: Nanos) -> Vec<Tenure> {
        self.set_clock(now);
        let mut tenures = std::mem::take(&mut self.ejections);
        tenures.extend(self.tenure(None));
        tenures
    }

    fn tenure(&mut self, ejection: Option<Ejection>) -> Option<Tenure> {
        let (seat, health) = (self.seat.as_mut()?, self.record.health);
        let troubled = seat.troubled_at.is_some_and(|at| self.world.now - at < FAULT_WINDOW);
        let health = health - std::mem::replace(&mut seat.told, health);
        Some(Tenure { term: seat.term, health, troubled, worked: seat.worked, ejection })
    }

    /// Counts mistakes against the policy in charge.
    pub(super) fn blame(&mut self, mistakes: Health) {
        let record = &mut self.record;
        record.health += mistakes;
        record.faults += mistakes.faults;
        record.watchdog_hits += mistakes.watchdog_hits;
        record.ignored_actions += mistakes.ignored_actions;
        if let Some(seat) = self.seat.as_mut().filter(|_| !mistakes.is_clean()) {
            seat.troubled_at = Some(self.world.now);
        }
    }

    /// Moves what is known of the last policy under its own name.
    fn begin_record(&mut self, name: &str, sha256: &str) {
        let record = &mut self.record;
        let previous = Predecessor {
            name: std::mem::replace(&mut record.name, name.into()),
            sha256: std::mem::replace(&mut record.sha256, sha256.into()),
            ejected: std::mem::take(&mut record.ejected),
            health: std::mem::take(&mut record.health),
            last_fault: record.last_fault.take(),
            log: std::mem::take(&mut record.log),
        };
        record.previous = Some(previous).filter(|previous| !previous.sha256.is_empty());
        record.settings.clear();
    }

    fn seat_candidate(&mut self, Candidate { term, policy, setup, actions }: Candidate) {
        if self.fault.take().is_some() {
            self.blame(Health { faults: 1, ..Health::default() });
        }
        let (name, sha256) = (policy.description().name.clone(), policy.sha256().to_owned());
        self.begin_record(&name, &sha256);
        let (now, swap) = (self.world.now, self.record.previous.is_some());
        self.record.settings = setup.settings.iter().cloned().collect();
        self.record.reloads += u64::from(swap);
        self.notify(Notice::Installed { name, sha256, swap });
        self.pardon_all();
        self.last_stints = self.stints(now);
        self.departed.clear();
        self.world.jobs.values_mut().for_each(|job| job.meter.begin_stint(now));
        let (faults, told) = Default::default();
        self.seat = Some(Seat { term, policy, setup, since: now, faults, troubled_at: None, worked: false, told });
        self.take_over(actions);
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
        self.authors.clear();
        self.authors.extend((!actions.is_empty()).then_some((0, Cause::without_job(Cause::CHANGE, self.world.now))));
        self.actions = actions;
    }

    /// Clears the watchdog's exemptions and strikes, which were against the previous policy.
    fn pardon_all(&mut self) {
        self.exemptions = Timers::default();
        for id in sorted(&self.world.jobs) {
            self.world.pardon(id);
            let now = self.world.now;
            let job = self.world.job(id);
            job.strikes = Strikes::default();
            job.stay.history.pardon();

            job.progress.close_window(now, now);
        }
        self.world.window_start = self.world.window_start.map(|_| self.world.now);
    }

    /// Replaces an instance that faulted, or ejects the policy if that keeps happening.
    pub(super) fn recover(&mut self, fault: Fault) {
        self.blame(Health { faults: self.seat.is_some().into(), ..Health::default() });
        let Some(seat) = &mut self.seat else { return };
        let now = self.world.now;
        self.record.last_fault = Some(fault.0.clone());
        seat.faults.retain(|at| now - at < FAULT_WINDOW);
        seat.faults.push_back(now);
        if seat.faults.len() >= FAULTS_TO_EJECT {
            self.notify(Notice::Faulted(fault.clone()));
            return self.eject(Reason::Faults, format!("it failed {FAULTS_TO_EJECT} times within a minute: {fault}"));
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

    /// No mode is published before the standby has set its own, so nothing opens in between.
    pub(super) fn eject(&mut self, reason: Reason, cause: String) {
        let tenure = self.tenure(Some(Ejection { reason, cause: cause.clone() }));
        self.ejections.extend(tenure);
        (self.seat, self.fault) = (None, None);
        let successor = self.standby.take().and_then(|standby| {
            let term = standby.term;
            let failed = |error: StartError| {
                let ejection = Some(Ejection { reason: Reason::Start, cause: error.to_string() });
                Tenure { term, health: Health::default(), troubled: true, worked: false, ejection }
            };
            self.prepare(self.world.now, standby).map_err(|error| self.ejections.push(failed(error))).ok()
        });
        self.vacate(cause, successor.as_ref().map(|successor| successor.policy.description().name.clone()));
        if let Some(successor) = successor {
            self.seat_candidate(successor);
        }
    }

    fn vacate(&mut self, cause: String, successor: Option<String>) {
        self.seat = None;
        self.record.ejected = true;
        self.record.last_fault = Some(cause.clone());
        self.notify(Notice::Ejected { cause, successor });
        self.pardon_all();
        self.take_over(Vec::new());
    }
}
