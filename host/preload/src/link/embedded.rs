//! The scheduler inside this process. Reports run the policy on the reporting thread, and a helper
//! thread runs its timers and says what it has to say.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use cugate_core::{Client, ClientId, Device, Job, Nanos, Notice, Pairs, Placement, Policy, StartError};
use cugate_engine::{Engine, Output};
use cugate_ipc::futex::Bell;
use cugate_ipc::message::Report;
use cugate_ipc::now;
use cugate_ipc::page::SharedPage;

use super::Link;
use crate::guard::{self, lock};
use crate::session::Session;

const CLIENT: ClientId = 1;
/// The most messages that wait for a standard error that nobody reads.
const MAX_OUTPUTS: usize = 1 << 16;

struct State {
    engine: Engine,
    /// When the helper thread wakes by itself.
    alarm: Nanos,
}

pub struct Embedded {
    state: Mutex<State>,
    poked: AtomicBool,
    bell: Bell,
    /// Held while outputs are passed on, so that exit can wait for them.
    speaking: Mutex<()>,
}

impl Embedded {
    pub fn new(session: &Session, device: Device, page: Arc<SharedPage>) -> Self {
        let settings = &session.settings;
        let mut engine = Engine::new(device, Placement::Embedded, settings.rules, false);
        let job = Job { id: 1, user: rustix::process::geteuid().as_raw(), attributes: settings.attributes.clone() };
        let client = Client { id: CLIENT, job: job.id, name: settings.program.clone(), pid: std::process::id() };
        engine.join(now(), job, client, page, session.trace.is_some());
        let state = Mutex::new(State { engine, alarm: Nanos::MAX });
        Self { state, poked: AtomicBool::new(false), bell: Bell::new(), speaking: Mutex::new(()) }
    }

    pub fn start(self: &Arc<Self>, link: &'static Link) -> io::Result<()> {
        let this = self.clone();
        guard::spawn("cugate-timer", move || this.keep_time(link))?;
        link.session.policy.iter().for_each(|policy| policy.attach(self.clone()));
        link.connected(1);
        Ok(())
    }

    fn with_engine<T>(&self, step: impl FnOnce(&mut Engine, Nanos) -> T) -> T {
        let state = &mut *lock(&self.state);
        let result = step(&mut state.engine, now());
        state.engine.outputs.truncate(MAX_OUTPUTS);
        if !state.engine.outputs.is_empty() || state.engine.next_wake().is_some_and(|at| at < state.alarm) {
            state.alarm = 0;
            self.poked.store(true, SeqCst);
            self.bell.ring();
        }
        result
    }

    pub fn receive(&self, reports: impl IntoIterator<Item = Report>) {
        self.with_engine(|engine, now| reports.into_iter().for_each(|report| engine.receive(now, CLIENT, report)));
    }

    pub fn install(&self, policy: Box<dyn Policy>, settings: &Pairs) -> Result<(), StartError> {
        self.with_engine(|engine, now| engine.install(now, policy, settings))
    }

    fn keep_time(&self, link: &Link) {
        loop {
            let speaking = lock(&self.speaking);
            let mut state = lock(&self.state);
            if !link.session.is_exiting() {
                state.engine.advance(now());
            }
            let alarm = state.engine.next_wake().filter(|_| !link.session.is_exiting());
            state.alarm = alarm.unwrap_or(Nanos::MAX);
            let outputs = std::mem::take(&mut state.engine.outputs);
            drop(state);
            speak(link, outputs);
            drop(speaking);
            self.bell.wait(alarm, || self.poked.swap(false, SeqCst));
        }
    }

    /// Passes on the last outputs, at exit.
    pub fn finish(&self, link: &Link) {
        if let Some(_speaking) = guard::briefly(|| self.speaking.try_lock().ok()) {
            let outputs = guard::briefly(|| Some(std::mem::take(&mut self.state.try_lock().ok()?.engine.outputs)));
            speak(link, outputs.unwrap_or_default());
        }
    }
}

fn speak(link: &Link, outputs: Vec<Output>) {
    for output in outputs {
        match output {
            Output::Notice(notice) => {
                link.hear(&notice);
                if !matches!(notice, Notice::Installed { swap: false, .. }) {
                    guard::say(notice);
                }
            }
            Output::Decision(_, record) | Output::Reported(record) => link.trace_locally(record),
        }
    }
}
