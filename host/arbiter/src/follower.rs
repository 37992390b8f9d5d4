//! A shadow's thread: runs the policy over what each GPU's live scheduler heard, at the lowest priority.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use cugate_core::shadow::{Shadow, Step};
use cugate_core::*;
use cugate_ipc::changes::{Cost, ShadowEnd, Shadowed};
use cugate_ipc::thread_time;
use cugate_lifecycle::Code;

/// It polls, because waking it would cost the scheduling thread a system call in each round.
const PAUSE: Duration = Duration::from_millis(5);
/// The CPU time that it gets to catch up, once it has been ended.
const GRACE: Nanos = 2 * SECOND;

pub enum Feed {
    Gpu { now: Nanos, scheduler: Box<Scheduler>, briefing: Vec<Step>, policy: Box<dyn Policy> },
    Steps(String, Vec<(Nanos, Step)>),
    Tick(Nanos),
}

#[derive(Default)]
pub struct Shared {
    /// The steps that it has yet to take.
    pub backlog: AtomicUsize,
    /// Set once nothing more will be fed.
    pub end: OnceLock<ShadowEnd>,
}

pub struct Follower {
    report: Shadowed,
    began: Nanos,
    settings: Pairs,
    shared: Arc<Shared>,
    cost: Arc<Mutex<Cost>>,
    shadows: BTreeMap<String, Shadow>,
    /// On the thread's CPU clock.
    gives_up_at: Option<Nanos>,
}

impl Follower {
    pub fn new(now: Nanos, code: &Code, settings: Pairs, shared: Arc<Shared>) -> Self {
        let report =
            Shadowed { name: code.description.name.clone(), sha256: code.sha256.clone(), ..Default::default() };
        Self { report, began: now, settings, shared, cost: Arc::default(), shadows: BTreeMap::new(), gives_up_at: None }
    }

    /// The `sample` tries the settings, in case no job comes.
    pub fn run(mut self, sample: Box<dyn Policy>, rules: Rules, fed: &Receiver<Feed>, tell: impl Fn(Shadowed)) {
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19);
        tell(self.report(None));
        if let Err(error) = cugate_engine::trial(sample, &self.settings, Placement::Shared, rules) {
            return tell(self.report(Some(ShadowEnd::NotStarted(error.to_string()))));
        }
        let end = loop {
            let (taken, reports) = match fed.try_recv() {
                Ok(feed @ Feed::Tick(_)) => (self.take(feed), true),
                Ok(feed) => (self.take(feed), false),
                Err(TryRecvError::Empty) => {
                    std::thread::sleep(PAUSE);
                    continue;
                }
                Err(TryRecvError::Disconnected) => break self.shared.end.get().cloned().unwrap_or(ShadowEnd::Over),
            };
            match taken {
                Err(end) => break end,
                Ok(()) if self.shadows.values().any(Shadow::is_ejected) => break ShadowEnd::Ejected,
                Ok(()) if reports => tell(self.report(None)),
                Ok(()) => {}
            }
        };
        tell(self.report(Some(end)));
    }

    fn take(&mut self, feed: Feed) -> Result<(), ShadowEnd> {
        let Self { shadows, shared, gives_up_at, report, .. } = self;
        let mut reach = |shadow: &mut Shadow, now| loop {
            if shared.end.get().is_some() && thread_time() > *gives_up_at.get_or_insert(thread_time() + GRACE) {
                return Err(ShadowEnd::Behind);
            } else if !shadow.catch_up(now) {
                report.followed = now.saturating_sub(self.began);
                return Ok(());
            }
        };
        match feed {
            Feed::Gpu { now, scheduler, briefing, policy } => {
                let (gpu, policy) = (scheduler.device().uuid.clone(), Metered { policy, cost: self.cost.clone() });
                let shadow = Shadow::new(now, *scheduler, briefing, Box::new(policy), &self.settings);
                shadows.insert(gpu, shadow.map_err(|error| ShadowEnd::NotStarted(error.to_string()))?);
            }
            Feed::Steps(gpu, steps) => {
                shared.backlog.fetch_sub(steps.len(), Relaxed);
                let Some(shadow) = shadows.get_mut(&gpu) else { return Ok(()) };
                steps.into_iter().try_for_each(|(now, step)| reach(shadow, now).map(|()| shadow.follow(now, step)))?;
            }
            Feed::Tick(now) => {
                shadows.values_mut().try_for_each(|shadow| reach(shadow, now))?;
                report.followed = now.saturating_sub(self.began);
            }
        }
        Ok(())
    }

    fn report(&self, end: Option<ShadowEnd>) -> Shadowed {
        let cost = *self.cost.lock().unwrap_or_else(PoisonError::into_inner);
        Shadowed { cost, gpus: self.shadows.values().map(Shadow::findings).collect(), end, ..self.report.clone() }
    }
}

/// Adds up the CPU time of a policy's hooks.
struct Metered {
    policy: Box<dyn Policy>,
    cost: Arc<Mutex<Cost>>,
}

impl Policy for Metered {
    fn description(&self) -> &Description {
        self.policy.description()
    }

    fn sha256(&self) -> &str {
        self.policy.sha256()
    }

    fn start(&mut self, now: Nanos, setup: &Setup, actions: &mut Vec<Action>) -> Result<(), StartError> {
        self.policy.start(now, setup, actions)
    }

    fn call(&mut self, now: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Result<bool, Fault> {
        let began = thread_time();
        let answer = self.policy.call(now, hook, actions);
        let (took, cost) = (thread_time() - began, &mut *self.cost.lock().unwrap_or_else(PoisonError::into_inner));
        *cost = Cost { calls: cost.calls + 1, total: cost.total + took, longest: cost.longest.max(took) };
        answer
    }

    fn save(&mut self, now: Nanos) -> Result<Vec<u8>, Fault> {
        self.policy.save(now)
    }
}
