use std::collections::BTreeMap;

use cugate_sdk::*;

/// What a launch costs until its duration is known.
const LEAST_COST: Nanos = 5 * MICROSECOND;

struct Pace {
    lead: Nanos,
    patience: Nanos,
    weights: BTreeMap<JobId, u64>,
    /// The GPU time that each busy queue has asked for, scaled by its job's weight.
    clocks: BTreeMap<QueueId, Nanos>,
    /// The lowest of those clocks. A queue that wakes starts here.
    floor: Nanos,
    /// The newest held launch of each queue.
    held: BTreeMap<QueueId, LaunchId>,
    launches: u64,
}

impl Pace {
    fn release(&mut self, queue: QueueId) {
        if let Some(launch) = self.held.remove(&queue) {
            host::release(launch);
            host::cancel_timer(queue);
        }
    }

    fn is_ahead(&self, queue: QueueId) -> bool {
        self.clocks.get(&queue).is_some_and(|&clock| clock - self.floor > self.lead)
    }

    fn catch_up(&mut self) {
        self.floor = self.clocks.values().copied().min().unwrap_or(self.floor);
        let caught: Vec<_> = self.held.keys().copied().filter(|&queue| !self.is_ahead(queue)).collect();
        for queue in caught {
            self.release(queue);
        }
    }
}

impl Policy for Pace {
    const NAME: &str = "pace";
    const ABOUT: &str = "No stream gets far ahead of the slowest busy one";
    const SETTINGS: &[Setting] = &[
        Setting::new("lead", "2ms", "How much GPU time a stream may get ahead"),
        Setting::new("patience", "50ms", "The longest hold"),
    ];
    const STATE_VERSION: u32 = 1;

    fn new(setup: &Setup) -> Result<Self, String> {
        Ok(Self {
            lead: setup.duration("lead")?,
            patience: setup.duration("patience")?,
            weights: BTreeMap::new(),
            clocks: BTreeMap::new(),
            floor: 0,
            held: BTreeMap::new(),
            launches: 0,
        })
    }

    fn job_joined(&mut self, job: &Job) {
        self.job_changed(job);
        host::set_job_mode(job.id, Mode::Ask);
    }

    fn job_changed(&mut self, job: &Job) {
        self.weights.insert(job.id, job.weight.into());
    }

    fn job_left(&mut self, job: JobId) {
        self.weights.remove(&job);
    }

    fn queue_busy(&mut self, _job: JobId, queue: QueueId) {
        self.clocks.insert(queue, self.floor);
    }

    fn queue_idle(&mut self, _job: JobId, queue: QueueId) {
        self.clocks.remove(&queue);
        self.held.remove(&queue);
        self.catch_up();
        host::set_metric("launches", self.launches as f64);
    }

    fn launch(&mut self, launch: &Launch) -> Verdict {
        self.launches += 1;
        let cost = launch.estimate.max(LEAST_COST) * 100 / self.weights[&launch.job];
        *self.clocks.entry(launch.queue).or_insert(self.floor) += cost;
        self.catch_up();
        if !self.is_ahead(launch.queue) {
            return Verdict::Run;
        }
        if self.held.insert(launch.queue, launch.id).is_none() {
            host::set_timer(launch.queue, self.patience);
        }
        Verdict::Hold
    }

    fn timer(&mut self, queue: u32) {
        self.release(queue);
    }

    fn save(&mut self) -> Vec<u8> {
        self.launches.to_le_bytes().into()
    }

    fn restore(&mut self, version: u32, saved: &[u8]) {
        if let (1, Ok(bytes)) = (version, saved.try_into()) {
            self.launches = u64::from_le_bytes(bytes);
            log!("Rust takes over after {} launches", self.launches);
        }
    }
}

export!(Pace);
