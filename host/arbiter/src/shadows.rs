//! Passes what the engines hear and decide on to each shadow's thread, without ever waiting for one.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use cugate_core::{MILLISECOND, Nanos, Pairs, Placement, Rules, Scheduler};
use cugate_ipc::changes::{ShadowEnd, Shadowed};
use cugate_lifecycle::Code;

use crate::connections::Connections;
use crate::follower::{Feed, Follower, Shared};
use crate::gpus::Gpus;
use crate::ids::ConnectionId;

const MOST_SHADOWS: usize = 4;
/// A shadow that is this many steps behind is ended.
const MAX_BACKLOG: usize = 250_000;
/// How often each is told the time, and reports.
const TICK: Nanos = 200 * MILLISECOND;

struct Session {
    asker: ConnectionId,
    code: Code,
    until: Option<Nanos>,
    feed: mpsc::Sender<Feed>,
    shared: Arc<Shared>,
    /// The GPUs that it has been briefed on.
    briefed: BTreeSet<String>,
}

pub struct Shadows {
    sessions: Vec<Session>,
    next_tick: Nanos,
    on_report: Arc<dyn Fn(ConnectionId, Shadowed) + Send + Sync>,
}

impl Shadows {
    pub fn new(on_report: impl Fn(ConnectionId, Shadowed) + Send + Sync + 'static) -> Self {
        Self { sessions: Vec::new(), next_tick: 0, on_report: Arc::new(on_report) }
    }

    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty()
    }

    pub fn next_wake(&self) -> Option<Nanos> {
        self.sessions.iter().map(|session| session.until.unwrap_or(Nanos::MAX).min(self.next_tick)).min()
    }

    pub fn start(
        &mut self,
        now: Nanos,
        asker: ConnectionId,
        length: Option<Nanos>,
        (code, settings): (Code, Pairs),
        rules: Rules,
    ) -> Result<(), String> {
        if self.sessions.len() >= MOST_SHADOWS {
            return Err(format!("{MOST_SHADOWS} shadows are running already; end one of them first"));
        }
        let ((feed, fed), shared, on_report) = (mpsc::channel(), Arc::<Shared>::default(), self.on_report.clone());
        let follower = Follower::new(now, &code, settings, shared.clone());
        let sample = code.copy();
        cugate_wasm::spawn("cugate-shadow", move || {
            follower.run(sample, rules, &fed, |report| on_report(asker, report))
        })
        .map_err(|error| format!("the arbiter cannot start a thread: {error}"))?;
        let until = length.map(|length| now.saturating_add(length));
        self.sessions.push(Session { asker, code, until, feed, shared, briefed: BTreeSet::new() });
        self.next_tick = now;
        Ok(())
    }

    pub fn feed(&mut self, now: Nanos, gpus: &mut Gpus, connections: &Connections) {
        for (gpu, engine) in &mut gpus.engines {
            let steps = std::mem::replace(&mut engine.tap, (!self.sessions.is_empty()).then(Vec::new));
            for Session { code, feed, shared, briefed, .. } in &mut self.sessions {
                let _ = match steps.as_ref().filter(|_| briefed.contains(gpu)) {
                    Some(steps) if steps.is_empty() => continue,
                    Some(steps) => {
                        shared.backlog.fetch_add(steps.len(), Relaxed);
                        feed.send(Feed::Steps(gpu.clone(), steps.clone()))
                    }
                    None => {
                        briefed.insert(gpu.clone());
                        let (live, policy) = (engine.scheduler(), cugate_engine::bounded(code.copy(), gpus.rules));
                        let scheduler = Scheduler::new(live.device().clone(), Placement::Shared, gpus.rules).into();
                        feed.send(Feed::Gpu { now, scheduler, briefing: live.briefing(), policy })
                    }
                };
            }
        }
        let ticks = now >= self.next_tick;
        self.sessions.retain(|session| {
            let end = match session.until {
                _ if session.shared.backlog.load(Relaxed) > MAX_BACKLOG => Some(ShadowEnd::Behind),
                Some(until) if until <= now => Some(ShadowEnd::Over),
                _ => connections.get(session.asker).is_none().then_some(ShadowEnd::Over),
            };
            let lives = !(ticks || end.is_some()) || session.feed.send(Feed::Tick(now)).is_ok();
            let Some(end) = end else { return lives };
            let _ = session.shared.end.set(end);
            false
        });
        if ticks {
            self.next_tick = now + TICK;
        }
    }
}
