//! The scheduler inside this process. Reports run the policy on the reporting thread, and a helper
//! thread runs its timers and passes on its notices.

use std::io;
use std::sync::{Mutex, MutexGuard};

use cugate_core::{Client, ClientId, Job, JobId, Nanos, Notice, Placement};
use cugate_engine::{Engine, Output};
use cugate_ipc::message::Report;
use cugate_ipc::now;

use super::channel::Channel;
use super::line::{Generation, Line};
use crate::process::guard::lock;
use crate::process::say::say;
use crate::process::threads;
use crate::process::wakeup::Nudge;

const CLIENT: ClientId = 1;
pub const JOB: JobId = 1;
/// The most messages that wait for a standard error that nobody reads.
const MAX_OUTPUTS: usize = 1 << 16;

struct State {
    engine: Engine,
    /// When the helper thread wakes by itself.
    alarm: Nanos,
}

pub struct Embedded {
    line: &'static Line,
    state: Mutex<State>,
    /// Wakes the helper thread ahead of its alarm.
    early: Nudge,
    /// Held while outputs are passed on, so that exit can wait for them.
    passing_on: Mutex<()>,
}

impl Embedded {
    /// It schedules nothing before [`Self::connect`]. The helper thread calls `on_ejection` with no lock held.
    pub fn start(line: &'static Line, on_ejection: impl Fn() + Send + 'static) -> io::Result<&'static Self> {
        let settings = &line.process.settings;
        let mut engine = Engine::new(line.gpu.device.clone(), Placement::Embedded, settings.rules, false);
        engine.recorder = line.process.courier.as_ref().map(|courier| courier.recorder.clone());
        let user = rustix::process::geteuid().as_raw();
        let job = Job { id: JOB, user, attributes: settings.attributes.clone(), ..Job::default() };
        let (name, pid) = (settings.program.clone(), std::process::id());
        let client = Client { id: CLIENT, job: job.id, name, pid, mps: line.gpu.under_mps };
        engine.join(now(), job, client, line.page.clone(), line.process.trace.is_some());
        let state = Mutex::new(State { engine, alarm: Nanos::MAX });
        let embedded = &*Box::leak(Box::new(Self { line, state, early: Nudge::default(), passing_on: Mutex::new(()) }));
        threads::spawn("cugate-timer", || embedded.keep_time(on_ejection))?;
        Ok(embedded)
    }

    pub fn connect(&self) {
        self.line.connect(1, |reports| self.send(1, reports));
    }

    fn with_engine<T>(&self, step: impl FnOnce(&mut Engine, Nanos) -> T) -> T {
        let state = &mut *lock(&self.state);
        let result = step(&mut state.engine, now());
        self.wake_helper(state);
        result
    }

    fn wake_helper(&self, state: &mut State) {
        state.engine.outputs.truncate(MAX_OUTPUTS);
        if !state.engine.outputs.is_empty() || state.engine.next_wake().is_some_and(|at| at < state.alarm) {
            state.alarm = 0;
            self.early.raise();
        }
    }

    /// Lends all their engines at once, in this order.
    pub fn with_engines<T>(all: &[&Self], step: impl FnOnce(Vec<&mut Engine>) -> T) -> T {
        let mut states: Vec<MutexGuard<State>> = all.iter().map(|embedded| lock(&embedded.state)).collect();
        let result = step(states.iter_mut().map(|state| &mut state.engine).collect());
        all.iter().zip(&mut states).for_each(|(embedded, state)| embedded.wake_helper(state));
        result
    }

    fn keep_time(&self, on_ejection: impl Fn()) {
        loop {
            let passing_on = lock(&self.passing_on);
            let mut state = lock(&self.state);
            let scheduled = self.line.process.is_scheduled();
            if scheduled {
                state.engine.advance(now());
            }
            let alarm = state.engine.next_wake().filter(|_| scheduled);
            state.alarm = alarm.unwrap_or(Nanos::MAX);
            let outputs = std::mem::take(&mut state.engine.outputs);
            let has_ejected = scheduled && state.engine.scheduler().has_ejections();
            drop(state);
            self.pass_on(outputs);
            drop(passing_on);
            if has_ejected {
                on_ejection();
            }
            self.early.wait(alarm);
        }
    }

    fn pass_on(&self, outputs: Vec<Output>) {
        for output in outputs {
            match output {
                Output::Notice(notice) => {
                    self.line.hear(&notice);
                    if !matches!(notice, Notice::Installed { swap: false, .. }) {
                        say(notice);
                    }
                }
                Output::Decision(_, record) | Output::Reported(record) | Output::Metric(record) => {
                    self.line.tracer.for_job(record)
                }
            }
        }
    }
}

impl Channel for Embedded {
    fn send(&self, _: Generation, reports: &mut dyn Iterator<Item = Report>) {
        self.with_engine(|engine, now| reports.for_each(|report| engine.receive(now, CLIENT, report)));
    }

    fn finish(&self) {
        self.line.disconnect();
        if let Some(_passing_on) = threads::briefly(|| self.passing_on.try_lock().ok()) {
            let outputs = threads::briefly(|| Some(std::mem::take(&mut self.state.try_lock().ok()?.engine.outputs)));
            self.pass_on(outputs.unwrap_or_default());
        }
    }
}
