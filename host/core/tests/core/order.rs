//! What `wit/scheduler.wit` promises about the order of hooks, checked for each instance of a random policy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use cugate_core::*;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::rig::{Rig, Scripted, Step, random_policy, steps};

#[derive(Default)]
struct JobView {
    priority: i32,
    mode: Mode,
    busy: bool,
    memory: u64,
    /// What the last `request` hint said.
    in_request: bool,
    other_gpus: usize,
    hints: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Progress {
    Held,
    /// The instance released it by its id. `launch-started` may still come, if something else lets it go first.
    Released,
    Running,
}

struct QueueView {
    queue: Queue,
    mode: Option<Mode>,
    busy: bool,
    /// The launches that have not finished, each with its ticket.
    launches: BTreeMap<LaunchId, (Ticket, Progress)>,
    last_launch: LaunchId,
    pending: Pending,
}

/// All that one instance knows, from its hooks and its own actions. It panics at a hook that is out of order.
#[derive(Default)]
struct View {
    hooks_heard: usize,
    faulted: bool,
    jobs: BTreeMap<JobId, JobView>,
    clients: BTreeMap<ClientId, JobId>,
    queues: BTreeMap<QueueId, QueueView>,
    launch_ids: BTreeSet<LaunchId>,
    requests: BTreeMap<RequestId, Request>,
    /// When each timer is due.
    timers: BTreeMap<u32, Nanos>,
    /// The `job-busy` or `job-idle` that must come next.
    owed: Option<(&'static str, JobId)>,
}

impl View {
    fn job(&mut self, id: JobId) -> &mut JobView {
        self.jobs.get_mut(&id).expect("the job has not joined")
    }

    fn queue(&mut self, job: JobId, id: QueueId) -> &mut QueueView {
        self.queues.get_mut(&id).filter(|view| view.queue.job == job).expect("the job has no such queue")
    }

    fn hear(&mut self, now: Nanos, hook: Hook<'_>) {
        assert!(!self.faulted, "an instance was called after its fault");
        let about_job = if let Hook::JobBusy(job) | Hook::JobIdle(job) = hook { Some(job) } else { None };
        assert_eq!(about_job.map(|job| (hook.name(), job)), self.owed.take(), "at {hook:?}");
        self.hooks_heard += 1;
        match hook {
            Hook::Restore { .. } => assert_eq!(self.hooks_heard, 1, "`restore` came after the live state"),
            Hook::JobJoined(job) => {
                let view = JobView { priority: job.attributes.priority, ..JobView::default() };
                assert!(self.jobs.insert(job.id, view).is_none(), "a job joined twice");
            }
            Hook::JobChanged(job) => self.job(job.id).priority = job.attributes.priority,
            Hook::JobLeft(job) => {
                assert!(self.clients.values().all(|of| *of != job), "a job left before its clients");
                assert!(self.jobs.remove(&job).is_some_and(|view| !view.busy));
            }
            Hook::ClientJoined(client) => {
                assert!(self.jobs.contains_key(&client.job), "a client joined before its job");
                assert!(self.clients.insert(client.id, client.job).is_none(), "a client joined twice");
            }
            Hook::ClientLeft(job, client) => {
                assert!(self.queues.values().all(|view| view.queue.client != client), "a client left open queues");
                assert!(self.requests.values().all(|open| open.client != client), "a client left open requests");
                assert_eq!(self.clients.remove(&client), Some(job));
            }
            Hook::QueueOpened(&queue) => {
                assert_eq!(self.clients.get(&queue.client), Some(&queue.job), "a queue opened before its client");
                let (mode, busy, launches, last_launch, pending) = Default::default();
                let view = QueueView { queue, mode, busy, launches, last_launch, pending };
                assert!(self.queues.insert(queue.id, view).is_none(), "a queue opened twice");
            }
            Hook::QueueClosed(job, queue) => {
                assert!(!self.queue(job, queue).busy, "a busy queue closed");
                self.queues.remove(&queue);
            }
            Hook::QueueBusy(job, queue) => {
                assert!(!std::mem::replace(&mut self.queue(job, queue).busy, true), "a queue became busy twice");
                self.owed = (!self.job(job).busy).then_some(("job-busy", job));
            }
            Hook::QueueIdle(job, queue) => {
                let view = self.queue(job, queue);
                assert!(std::mem::take(&mut view.busy), "an idle queue became idle");
                assert!(view.launches.is_empty(), "a queue became idle before `completed` reported its work");
                assert_eq!(view.pending, Pending::default(), "an idle queue has pending work");
                let last = !self.queues.values().any(|view| view.queue.job == job && view.busy);
                self.owed = last.then_some(("job-idle", job));
            }
            Hook::JobBusy(job) => self.job(job).busy = true,
            Hook::JobIdle(job) => self.job(job).busy = false,
            Hook::QueueWaits { job, queue, other } => {
                self.queue(job, queue);
                assert!(self.queues.contains_key(&other));
            }
            Hook::Synchronized { job, client, .. } => assert_eq!(self.clients.get(&client), Some(&job)),
            Hook::Launch(launch) => {
                let of_job = self.job(launch.job).mode;
                assert_eq!(self.queue(launch.job, launch.queue).mode.unwrap_or(of_job), Mode::Ask);
                self.add_launch(launch, Progress::Held);
            }
            Hook::LaunchStarted(launch) => match self.queue(launch.job, launch.queue).launches.get_mut(&launch.id) {
                Some((_, progress)) => assert_ne!(std::mem::replace(progress, Progress::Running), Progress::Running),
                None => self.add_launch(launch, Progress::Running),
            },
            Hook::Completed(Work { job, queue, through, .. }) => {
                let launches = &mut self.queue(job, queue).launches;
                assert!(through == 0 || launches.contains_key(&through), "`through` is no launch of this queue");
                let mut finished = launches.range(..=through);
                assert!(finished.all(|(_, (_, progress))| *progress != Progress::Held), "a held launch finished");
                launches.retain(|id, _| *id > through);
            }
            Hook::Timer(token) => assert_eq!(self.timers.remove(&token), Some(now), "this timer is not due"),
            Hook::Hint { job, key: "request", value } => {
                let was = std::mem::replace(&mut self.job(job).in_request, value == "begin");
                assert_ne!(was, value == "begin", "`request` hints do not alternate");
            }
            Hook::Hint { job, key: "deadline", .. } => assert!(self.jobs.contains_key(&job)),
            Hook::RequestBegan(request) => {
                assert_eq!(self.clients.get(&request.client), Some(&request.job));
                assert!(request.id != 0 && request.arrival <= now);
                assert!(self.requests.insert(request.id, request.clone()).is_none(), "a request began twice");
            }
            Hook::RequestEnded(job, request) => assert_eq!(self.requests.remove(&request).map(|it| it.job), Some(job)),
            Hook::PendingChanged { job, queue, pending } => {
                let view = self.queue(job, queue);
                assert!(view.busy && std::mem::replace(&mut view.pending, pending) != pending);
            }
            Hook::GpusChanged(job, others) => {
                assert_ne!(std::mem::replace(&mut self.job(job).other_gpus, others.len()), others.len());
            }
            Hook::Hint { job, key, value } => drop(self.job(job).hints.insert(key.into(), value.into())),
            Hook::MemoryChanged(job, bytes) => self.job(job).memory = bytes,
            Hook::AllowAllocation(job, _)
            | Hook::ResidencyChanged { job, .. }
            | Hook::RoomWanted(job, _)
            | Hook::MoveBegan { job, .. }
            | Hook::MoveEnded { job, .. } => assert!(self.jobs.contains_key(&job)),
            Hook::CardChanged(_) => {}
        }
    }

    fn add_launch(&mut self, launch: &Launch, progress: Progress) {
        assert!(self.launch_ids.insert(launch.id), "a launch's id came twice");
        let view = self.queue(launch.job, launch.queue);
        assert!(view.busy, "a launch came before `queue-busy`");
        assert!(launch.id > view.last_launch, "a queue's launches came out of order");
        assert!(view.launches.values().all(|(earlier, _)| *earlier < launch.estimate), "ids are out of order");
        view.last_launch = launch.id;
        view.launches.insert(launch.id, (launch.estimate, progress));
    }

    fn progress(&mut self, id: LaunchId) -> Option<&mut Progress> {
        self.queues.values_mut().find_map(|view| view.launches.get_mut(&id)).map(|(_, progress)| progress)
    }

    /// Notes an action. False means that it names an id unknown to this instance, which so could not tell its effect.
    fn note(&mut self, now: Nanos, action: &Action) -> bool {
        match *action {
            Action::SetJobMode(job, mode) => self.jobs.get_mut(&job).map(|view| view.mode = mode).is_some(),
            Action::SetQueueMode(queue, mode) => self.queues.get_mut(&queue).map(|view| view.mode = mode).is_some(),
            Action::Release(id) => {
                let held = self.progress(id).filter(|progress| **progress == Progress::Held);
                held.map(|progress| *progress = Progress::Released).is_some()
            }
            Action::SetTimer { token, delay } => {
                self.timers.insert(token, now + delay.clamp(MICROSECOND, 365 * 24 * 3600 * SECOND));
                true
            }
            Action::CancelTimer(token) => self.timers.remove(&token).is_some(),
            _ => true,
        }
    }
}

/// What the instances of one run share with the test.
#[derive(Default)]
struct Shared {
    /// The hooks and notices that have occurred.
    seen: BTreeSet<&'static str>,
    /// The name of the policy that is being installed, if one is.
    successor: Option<String>,
    /// The version and state that were last saved, until they are restored.
    saved: Option<(u32, Vec<u8>)>,
}

/// A random policy, with a [`View`] for each of its instances.
struct Watched {
    policy: Box<Scripted>,
    /// That of the newest instance. It is absent until `configure`.
    view: Arc<Mutex<Option<View>>>,
    shared: Arc<Mutex<Shared>>,
}

impl Watched {
    fn new(seed: u64, shared: &Arc<Mutex<Shared>>) -> Box<Self> {
        let mut policy = random_policy(seed);
        policy.description.name = format!("random-{}", seed % 2);
        policy.description.state_version = seed as u32;
        policy.saved = if seed.is_multiple_of(3) { Vec::new() } else { seed.to_le_bytes().into() };
        Box::new(Self { policy, view: Arc::default(), shared: shared.clone() })
    }
}

impl Policy for Watched {
    fn description(&self) -> &Description {
        self.policy.description()
    }

    fn sha256(&self) -> &str {
        self.policy.sha256()
    }

    fn start(&mut self, _: Nanos, _: &Setup, _: &mut Vec<Action>) -> Result<(), StartError> {
        let previous = self.view.lock().unwrap().replace(View::default());
        assert!(previous.is_none_or(|view| view.faulted), "a sound instance was restarted");
        Ok(())
    }

    fn call(&mut self, now: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Result<bool, Fault> {
        let (mut view, mut shared) = (self.view.lock().unwrap(), self.shared.lock().unwrap());
        let view = view.as_mut().expect("a hook came before `configure`");
        let restored = if let Hook::Restore { version, saved } = hook { Some((version, saved.into())) } else { None };
        assert_eq!(restored, shared.saved.take(), "`restore` must come first, and only with saved state");
        shared.seen.insert(hook.name());
        view.hear(now, hook);

        let mut own = Vec::new();
        let answer = self.policy.call(now, hook, &mut own);
        view.faulted = answer.is_err();
        if let (Hook::Launch(launch), Ok(true)) = (hook, &answer) {
            *view.progress(launch.id).unwrap() = Progress::Running;
        }
        actions.extend(own.into_iter().filter(|action| view.note(now, action)));
        answer
    }

    fn save(&mut self, now: Nanos) -> Result<Vec<u8>, Fault> {
        let (mut view, mut shared) = (self.view.lock().unwrap(), self.shared.lock().unwrap());
        let Description { name, state_version, .. } = self.policy.description.clone();
        assert_eq!(shared.successor, Some(name), "`save` came with no successor of the same name");
        let view = view.as_mut().filter(|view| !view.faulted).expect("`save` came to no sound instance");
        if state_version.is_multiple_of(5) {
            view.faulted = true;
            return Err(Fault("on purpose".into()));
        }
        let saved = self.policy.save(now)?;
        shared.saved = (!saved.is_empty()).then(|| (state_version, saved.clone()));
        Ok(saved)
    }
}

/// Between steps, the instance in charge must know the live state, however late it took over.
fn assert_up_to_date(view: &View, rig: &Rig, status: &status::GpuStatus, truth: &Truth) {
    assert!(!view.faulted && view.owed.is_none());
    assert!(view.timers.values().all(|due| *due > rig.now), "a timer did not fire");
    assert!(view.jobs.keys().eq(status.jobs.iter().map(|job| &job.id)));
    for (job, known) in status.jobs.iter().zip(view.jobs.values()) {
        assert_eq!((known.priority, known.mode, known.memory), (job.priority, job.mode, job.usage.memory_bytes));
        assert_eq!(known.hints, truth.hints.get(&job.id).cloned().unwrap_or_default());
        let open = view.requests.values().filter(|request| request.job == job.id).count();
        assert_eq!(open, truth.requests.iter().filter(|(of, _)| job.clients.iter().any(|it| it.id == *of)).count());
        assert_eq!((known.in_request, known.other_gpus), (open > 0, truth.other_gpus.get(&job.id).map_or(0, |n| *n)));
        let clients = view.clients.iter().filter(|(_, of)| **of == job.id).map(|(id, _)| id);
        assert!(clients.eq(job.clients.iter().map(|client| &client.id)));
        for client in &job.clients {
            let queues: Vec<_> = view.queues.values().filter(|view| view.queue.client == client.id).collect();
            assert_eq!(queues.len(), client.queues);
            assert_eq!(queues.iter().any(|view| view.busy), rig.scheduler.is_busy(client.id));
        }
    }
    for queue in view.queues.values() {
        let held = queue.launches.values().filter(|(_, progress)| *progress == Progress::Held).count();
        assert!(queue.pending.launches as usize >= held, "a held launch is not pending");
    }
    for (ticket, progress) in view.queues.values().flat_map(|view| view.launches.values()) {
        assert_eq!(truth.released.contains(ticket), *progress != Progress::Held, "a launch is not {progress:?}");
    }
}

/// What the test knows apart from the hooks.
#[derive(Default)]
struct Truth {
    hints: BTreeMap<JobId, BTreeMap<String, String>>,
    released: BTreeSet<Ticket>,
    requests: BTreeSet<(ClientId, u64)>,
    other_gpus: BTreeMap<JobId, usize>,
}

fn run(seed: u64, steps: Vec<Step>) -> BTreeSet<&'static str> {
    let (shared, mut truth) = (Arc::default(), Truth::default());
    let first = Watched::new(seed, &shared);
    let (mut in_charge, mut rig) = (first.view.clone(), Rig::new(first));
    rig.decisions.clear();
    for step in steps {
        match step {
            Step::Hint(job, key, value) => {
                _ = truth.hints.entry(job).or_default().insert(key.to_string(), value.to_string())
            }
            Step::Begin(client, number) => _ = truth.requests.insert((client, number)),
            Step::End(client, number) => _ = truth.requests.remove(&(client, number)),
            Step::OtherGpus(job, count) => _ = truth.other_gpus.insert(job, count),
            _ => {}
        }
        let mut candidate = None;
        rig.take(step, |seed| {
            let successor = Watched::new(seed, &shared);
            shared.lock().unwrap().successor = Some(successor.description().name.clone());
            candidate = Some(successor.view.clone());
            successor
        });
        let mut shared = shared.lock().unwrap();
        assert_eq!(shared.saved, None, "saved state was not restored");
        shared.successor = None;
        for (_, decision) in rig.decisions.drain(..) {
            if let Decision::Release { ticket, .. } = decision {
                truth.released.insert(ticket);
            } else if let Decision::Notice(notice) = decision {
                shared.seen.insert(notice.kind());
                if matches!(notice, Notice::Installed { .. }) {
                    in_charge = candidate.take().unwrap();
                }
            }
        }
        let status = rig.scheduler.status(rig.now);
        truth.hints.retain(|id, _| status.jobs.iter().any(|job| job.id == *id));
        truth.other_gpus.retain(|id, _| status.jobs.iter().any(|job| job.id == *id));
        truth.requests.retain(|(id, _)| status.jobs.iter().flat_map(|job| &job.clients).any(|client| client.id == *id));
        if !status.policy.ejected {
            assert_up_to_date(in_charge.lock().unwrap().as_ref().unwrap(), &rig, &status, &truth);
        }
    }
    std::mem::take(&mut shared.lock().unwrap().seen)
}

#[test]
fn each_instance_hears_its_hooks_in_the_promised_order() {
    let config = ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let seen = Mutex::new(BTreeSet::new());
    let outcome = TestRunner::new(config).run(&(any::<u64>(), steps()), |(seed, steps)| {
        let in_this_run = run(seed, steps);
        seen.lock().unwrap().extend(in_this_run);
        Ok(())
    });
    outcome.unwrap();
    let seen = seen.into_inner().unwrap();
    // residency.rs checks these.
    let elsewhere = ["card-changed", "residency-changed", "room-wanted", "move-began", "move-ended"];
    for name in
        Hook::NAMES.iter().filter(|name| !elsewhere.contains(name)).chain(&["swap", "fault", "watchdog", "ejection"])
    {
        assert!(seen.contains(name), "no step ever led to `{name}`");
    }
}
