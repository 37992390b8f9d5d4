//! Logs its settings, and panics when a job joins. With `switch` off it moves jobs instead, and with `watch` on
//! it logs what it sees: each job's tenant and GPUs, the first requests, and the first changes of pending work.

use cugate_sdk::*;

#[derive(Default)]
struct Faulty {
    values: String,
    explodes: bool,
    is_out: bool,
    holder: JobId,
    waiter: JobId,
    free: u64,
    watches: bool,
    beginnings: u64,
    ends: u64,
    changes: u64,
}

fn is_among_first(so_far: &mut u64) -> bool {
    *so_far += 1;
    *so_far <= 3
}

#[inline(never)]
fn explode() {
    panic!("on purpose");
}

impl Policy for Faulty {
    const NAME: &str = "faulty";
    const SETTINGS: &[Setting] = &[
        Setting::new("duration", " 1.5 MS", ""),
        Setting::new("fraction", "25 %", ""),
        Setting::new("count", "4", ""),
        Setting::new("switch", "On", ""),
        Setting::new("watch", "off", ""),
    ];

    fn new(setup: &Setup) -> Result<Self, String> {
        let (duration, fraction) = (setup.duration("duration")?, setup.fraction("fraction")?);
        let (count, explodes) = (setup.count("count")?, setup.switch("switch")?);
        residency::manage();
        Ok(Self {
            values: format!("{duration} {fraction} {count} {}", u8::from(explodes)),
            explodes,
            watches: setup.switch("watch")?,
            ..Self::default()
        })
    }

    fn job_joined(&mut self, job: &Job) {
        if self.watches {
            log!("job {} tenant [{}] gpu [{}]", job.id, tenants::of_job(job.id), gpus::current());
        } else {
            log!("read {} mps {}", self.values, u8::from(sharing::under_mps()));
        }
        if self.explodes {
            explode();
        }
    }

    fn card_changed(&mut self, free: u64) {
        self.free = free;
    }

    fn residency_changed(&mut self, job: JobId, on_card: u64, off_card: u64, fixed: u64) {
        if on_card > off_card + fixed {
            self.holder = job;
        }
    }

    fn room_wanted(&mut self, job: JobId, bytes: u64) {
        if bytes > 0 && job > 2 {
            residency::refuse(job);
        } else if bytes > 0 {
            self.waiter = job;
            residency::evict(self.holder);
        }
    }

    fn move_began(&mut self, job: JobId, out: bool) {
        self.is_out = out && job == self.holder;
    }

    fn move_ended(&mut self, job: JobId, done: bool, took: Nanos) {
        log!("moved {job} {} {took} free {}", u8::from(done), self.free);
        if self.is_out {
            residency::restore(self.waiter);
        }
    }

    fn gpus_changed(&mut self, job: JobId) {
        if self.watches {
            log!("job {job} others [{}]", gpus::others(job).join(" "));
        }
    }

    fn request_began(&mut self, request: &Request) {
        let Request { id, job, client, thread, name, arrival, deadline } = request;
        let due = deadline.map_or("never".into(), |time| time.to_string());
        if self.watches && is_among_first(&mut self.beginnings) {
            log!("began {id} job {job} client {client} thread {thread} [{name}] arrival {arrival} due {due}");
        }
    }

    fn request_ended(&mut self, job: JobId, request: RequestId) {
        if self.watches && is_among_first(&mut self.ends) {
            log!("ended {request} job {job}");
        }
    }

    fn pending_changed(&mut self, job: JobId, queue: QueueId, backlog: Backlog) {
        let backlogs = [backlog, pending::of_queue(queue), pending::of_job(job)];
        let [told, of_queue, of_job] = backlogs.map(|it| format!("{} {}", it.launches, it.time));
        if self.watches && is_among_first(&mut self.changes) {
            log!("pending {told} queue {queue} has {of_queue} job {job} has {of_job}");
        }
    }
}

export!(Faulty);
