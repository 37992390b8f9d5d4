//! The fake host keeps to what the WIT says of the real one.

use cugate_sdk::testing::*;
use cugate_sdk::*;

use crate::MS;

/// Notes its hooks, and holds every launch.
#[derive(Default)]
struct Notes {
    settings: String,
    hooks: Vec<String>,
}

macro_rules! note {
    ($($hook:ident($($name:tt: $type:ty),*) => $note:expr;)*) => {$(
        fn $hook(&mut self, $($name: $type),*) {
            self.hooks.push(format!("{} {}", stringify!($hook), $note).trim().into());
        }
    )*};
}

impl Policy for Notes {
    const NAME: &str = "notes";
    const SETTINGS: &[Setting] = &[Setting::new("size", "1", ""), Setting::new("turn", "2ms", "")];
    const PART_SETTINGS: &[Setting] = &[parts::TURN, parts::PERIOD];
    const STATE_VERSION: u32 = 3;

    fn new(setup: &Setup) -> Result<Self, String> {
        setup.count("size")?;
        let settings = setup.settings.iter().map(|pair| format!("{}={} ", pair.key, pair.value)).collect();
        Ok(Self { settings, hooks: Vec::new() })
    }

    fn launch(&mut self, _: &Launch) -> Verdict {
        self.hooks.push(format!("launch {}", host::launch_name()));
        Verdict::Hold
    }

    fn save(&mut self) -> Vec<u8> {
        vec![9]
    }

    note! {
        restore(version: u32, saved: &[u8]) => format!("{version} {saved:?}");
        job_joined(job: &Job) => tenants::of_job(job.id);
        job_changed(job: &Job) => format!("{} {:?}", tenants::of_job(job.id), job.label("limit"));
        job_left(job: JobId) => tenants::of_job(job);
        client_joined(_client: &Client) => sharing::under_mps();
        client_left(_job: JobId, _client: ClientId) => sharing::under_mps();
        queue_opened(_queue: &Queue) => "";
        queue_closed(_job: JobId, _queue: QueueId) => "";
        queue_busy(_job: JobId, _queue: QueueId) => "";
        queue_idle(_job: JobId, _queue: QueueId) => "";
        job_busy(_job: JobId) => "";
        job_idle(_job: JobId) => "";
        launch_started(_launch: &Launch) => host::launch_name();
        completed(work: &Work) => work.through;
        timer(token: u32) => format!("{token} {}", host::now() - SECOND);
        hint(_job: JobId, key: &str, value: &str) => format!("{key}={value}");
        memory_changed(_job: JobId, bytes: u64) => bytes;
        request_began(request: &Request) => format!("{:?}", request.deadline.map(|due| due - request.arrival));
        request_ended(_job: JobId, request: RequestId) => request;
        pending_changed(job: JobId, _queue: QueueId, _backlog: Backlog) => pending::of_job(job).time;
        gpus_changed(job: JobId) => format!("{} {}", gpus::current(), gpus::others(job).join("+"));
    }
}

fn hooks(host: &mut FakeHost<Notes>) -> String {
    host.call(|notes| std::mem::take(&mut notes.hooks)).join(", ")
}

fn with_a_job() -> (FakeHost<Notes>, JobId, QueueId) {
    let mut host = FakeHost::new(&[]).unwrap();
    let job = host.join(job("a"));
    hooks(&mut host);
    let queue = host.queue(job);
    (host, job, queue)
}

#[test]
fn settings_have_their_fallbacks_and_an_unknown_or_bad_one_is_refused() {
    assert_eq!(FakeHost::<Notes>::new(&[("size", "5")]).unwrap().policy().settings, "size=5 turn=2ms period=1s ");
    assert!(FakeHost::<Notes>::new(&[("size", "x")]).unwrap_err().starts_with("size: "));
    let error = FakeHost::<Notes>::new(&[("sise", "1")]).unwrap_err();
    assert!(error.contains("`sise`") && error.contains("\"size\""), "{error}");
}

#[test]
fn a_job_leaves_in_the_reverse_order_of_its_coming() {
    let mut host = FakeHost::on(Machine { mps: true, ..Machine::default() }, &[]).unwrap();
    let job = host.join(job("a").tenant("lab"));
    host.change(job, |job| job.tenant("shop").label("limit", "5%"));
    host.set_other_gpus(job, &["GPU-2", "GPU-1"]);
    host.set_pending(host.queue(job), 1, 7);
    assert_eq!(
        hooks(&mut host),
        "job_joined lab, client_joined true, queue_opened, job_changed shop Some(\"5%\"), \
         gpus_changed GPU-0 GPU-1+GPU-2, queue_busy, job_busy, pending_changed 7"
    );
    host.set_memory(job, 8);
    host.begin(job, request(""));
    hooks(&mut host);
    host.leave(job);
    assert_eq!(
        hooks(&mut host),
        "pending_changed 0, queue_idle, job_idle, queue_closed, memory_changed 0, hint request=end, request_ended 1, \
         client_left false, job_left shop"
    );
}

#[test]
fn a_job_is_busy_while_any_of_its_queues_is() {
    let (mut host, job, first) = with_a_job();
    let second = host.open_queue(job, -1);
    [first, second, second].into_iter().for_each(|queue| host.queue_busy(queue));
    host.idle(job);
    let expected = "queue_opened, queue_busy, job_busy, queue_busy, queue_idle, queue_idle, job_idle";
    assert_eq!(hooks(&mut host), expected);
}

#[test]
fn requests_are_told_as_hints_and_hints_as_requests() {
    let (mut host, job, _) = with_a_job();
    let late = host.begin(job, request("").deadline(9 * MS));
    let soon = host.begin(job, request("").waited(MS).deadline(3 * MS));
    [soon, late].into_iter().for_each(|request| host.end(request));
    assert_eq!(
        hooks(&mut host),
        "hint deadline=9000us, hint request=begin, request_began Some(9000000), hint deadline=2000us, \
         request_began Some(3000000), hint deadline=9000us, request_ended 2, hint request=end, request_ended 1"
    );
    for (key, value) in [("deadline", "5ns"), ("request", "begin"), ("request", "end")] {
        host.hint(job, key, value);
    }
    let expected = "hint deadline=5ns, hint request=begin, request_began Some(5), hint request=end, request_ended 3";
    assert_eq!(hooks(&mut host), expected);
}

#[test]
fn a_launch_follows_its_queue_s_mode_and_the_policy_hears_of_each_that_it_did_not_release() {
    let (mut host, job, queue) = with_a_job();
    host.call(|_| host::set_job_mode(job, Mode::Closed));
    let launches = ["a", "b", "c"].map(|name| host.launch(queue, kernel(name).estimate(2)));
    assert_eq!(hooks(&mut host), "queue_busy, job_busy, pending_changed 2, pending_changed 4, pending_changed 6");
    host.call(|_| host::set_queue_mode(queue, Some(Mode::Ask)));
    host.call(|_| host::release(launches[1]));
    assert_eq!((host.take_released(), host.is_held(launches[2])), (launches[..2].to_vec(), true));
    host.finish(launches[1]);
    host.call(|_| host::set_queue_mode(queue, Some(Mode::Gated)));
    host.idle(job);
    assert_eq!(
        hooks(&mut host),
        "launch a, launch b, launch c, launch_started a, pending_changed 2, completed 2, launch_started c, \
         pending_changed 0, completed 3, queue_idle, job_idle"
    );
}

#[test]
fn timers_fire_in_order_and_no_sooner_than_a_microsecond() {
    let (mut host, ..) = with_a_job();
    host.call(|_| [(1, MS), (2, 0), (3, MS), (1, 2 * MS), (4, 9 * MS)].map(|(token, at)| host::set_timer(token, at)));
    host.call(|_| host::cancel_timer(3));
    host.advance(5 * MS);
    assert_eq!((hooks(&mut host).as_str(), host.timers()), ("timer 2 1000, timer 1 2000000", 1));
    assert_eq!((host.now(), host.call(|_| host::now())), (SECOND + 5 * MS, SECOND + 5 * MS));
}

#[test]
fn actions_are_kept_and_those_on_unknown_ids_are_counted() {
    let (mut host, job, queue) = with_a_job();
    host.call(|_| {
        log!("hello {job}");
        host::set_metric("level", 2.0);
        residency::manage();
        residency::evict(job);
        host::set_metric("level", f64::NAN);
        host::set_job_mode(queue, Mode::Closed);
        host::release(1);
    });
    assert_eq!((host.log(), host.metric("level")), (&["hello 1".to_string()][..], Some(2.0)));
    assert_eq!((host.manages_memory(), host.take_moves(), host.ignored_actions()), (true, vec![Move::Evict(job)], 3));
}

#[test]
fn busy_jobs_that_are_not_closed_share_the_gpu() {
    let mut host = FakeHost::<Notes>::new(&[]).unwrap();
    let jobs = ["a", "b", "closed", "idle"].map(|name| host.join(job(name)));
    jobs[..3].iter().for_each(|&job| host.busy(job));
    host.call(|_| host::set_job_mode(jobs[2], Mode::Closed));
    host.run(10 * MS);
    assert_eq!(jobs.map(|job| host.gpu_time(job)), [5 * MS, 5 * MS, 0, 0]);
    assert_eq!(jobs.map(|job| host.longest_wait(job)), [0, 0, 10 * MS, 0]);
}

#[test]
fn a_successor_is_told_the_saved_and_the_live_state() {
    let (mut host, job, queue) = with_a_job();
    host.call(|_| (host::set_job_mode(job, Mode::Ask), host::set_timer(0, MS)));
    let launch = host.launch(queue, kernel("a").estimate(2));
    host.begin(job, request(""));
    assert!(host.reload(&[("size", "x")]).is_err() && host.is_held(launch));
    host.reload(&[]).unwrap();
    assert_eq!(
        hooks(&mut host),
        "restore 3 [9], job_joined, client_joined false, queue_opened, hint request=begin, request_began None, \
         queue_busy, job_busy, pending_changed 2"
    );
    assert_eq!((host.mode(job), host.is_held(launch), host.timers()), (Mode::Open, false, 0));
}

#[test]
#[should_panic(expected = "use `testing::FakeHost`")]
fn a_call_outside_a_hook_says_what_to_do() {
    with_a_job();
    host::now();
}
