//! A hard cap on each job's GPU time, by a token bucket.

use cugate_sdk::parts::*;
use cugate_sdk::*;

#[derive(Default)]
struct Bucket {
    /// GPU time earned for each unit of time.
    rate: f64,
    /// GPU time in hand at `at`; negative for a debt.
    level: f64,
    at: Nanos,
    busy: bool,
    closed: bool,
}

struct Limit {
    fallback: f64,
    burst: f64,
    buckets: Map<JobId, Bucket>,
    modes: Modes,
    refills: Alarms,
}

fn share(text: &str) -> Result<f64, String> {
    match parse::fraction(text)? {
        ..0.001 => Err("a job cannot be stopped for good; give 0.1% or more".into()),
        share => Ok(share),
    }
}

impl Limit {
    fn update(&mut self, job: JobId, change: impl FnOnce(&mut Bucket)) {
        let (now, Some(bucket)) = (host::now(), self.buckets.get_mut(&job)) else { return };
        bucket.level += bucket.rate * (now - std::mem::replace(&mut bucket.at, now)) as f64;
        // A long graph is charged only at its end, so the charge comes before the overflow.
        change(bucket);
        bucket.level = if bucket.rate < 1.0 { bucket.level.min(self.burst) } else { self.burst };
        // Reopening half full makes an opening worth its cost, and a late timer lose nothing.
        let lacking = if bucket.closed { self.burst / 2.0 } else { 0.0 } - bucket.level;
        bucket.closed = lacking >= 1.0;
        let refilled = now.saturating_add((lacking / bucket.rate) as Nanos + 1);
        self.refills.set(job, (bucket.closed && bucket.busy).then_some(refilled));
        let running = if bucket.rate < 1.0 { Mode::Gated } else { Mode::Open };
        self.modes.want(job, if bucket.closed { Mode::Closed } else { running });
        self.modes.set_waiting(job, bucket.busy);
        self.modes.flush();
    }
}

impl Policy for Limit {
    const NAME: &str = "limit";
    const ABOUT: &str = "Caps each job's GPU time at its --label limit=25%, even on an idle GPU";
    const SETTINGS: &[Setting] = &[
        Setting::new("limit", "100%", "The cap of a job without the label"),
        Setting::new("burst", "10ms", "The most GPU time that a job can save up"),
    ];

    fn new(setup: &Setup) -> Result<Self, String> {
        let (fallback, burst) = (setup.get("limit", share)?, setup.duration("burst")?);
        if burst < MILLISECOND {
            return Err("burst: GPU time is reported about once a millisecond; give 1ms or more".into());
        }
        let (modes, refills) = (Modes::new(setup, Members::Jobs), Alarms::default());
        Ok(Self { fallback, burst: burst as f64, buckets: Map::default(), modes, refills })
    }

    fn job_joined(&mut self, job: &Job) {
        self.buckets.insert(job.id, Bucket { level: self.burst / 2.0, ..Bucket::default() });
        self.modes.add(job.id);
        self.job_changed(job);
    }

    fn job_changed(&mut self, job: &Job) {
        let ignore = |error: &String| log!("ignoring the limit of job {}: {error}", job.name);
        let rate = job.label("limit").and_then(|text| share(text).inspect_err(ignore).ok()).unwrap_or(self.fallback);
        self.update(job.id, |bucket| bucket.rate = rate);
    }

    fn job_left(&mut self, job: JobId) {
        self.buckets.remove(&job);
        self.modes.remove(job);
        self.refills.set(job, None);
    }

    fn job_busy(&mut self, job: JobId) {
        self.update(job, |bucket| bucket.busy = true);
    }

    fn job_idle(&mut self, job: JobId) {
        self.update(job, |bucket| bucket.busy = false);
    }

    fn completed(&mut self, work: &Work) {
        self.modes.charge(work.job, work.gpu_time);
        self.update(work.job, |bucket| bucket.level -= work.gpu_time as f64);
    }

    fn timer(&mut self, token: u32) {
        self.modes.timer(token);
        self.modes.flush();
        for job in self.refills.take(token) {
            self.update(job, |_| {});
        }
    }
}

export!(Limit);
