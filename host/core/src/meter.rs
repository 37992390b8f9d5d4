//! The usage of one job or client, for `cugate status` and for trials.

use hdrhistogram::Histogram;

use crate::status::Usage;
use crate::tenure::Stint;
use crate::types::{Job, MICROSECOND, Nanos, SECOND};

#[derive(Clone, Copy)]
struct Reading {
    at: Nanos,
    launches: u64,
    gpu_time: Nanos,
}

pub struct Meter {
    launches: u64,
    gpu_time: Nanos,
    /// Two earlier readings, about a second apart. Rates are taken since the older.
    readings: [Reading; 2],
    waited: Nanos,
    /// In microseconds.
    waits: Histogram<u32>,
    /// The reading when the present policy took over, and the waits since.
    stint: (Reading, Histogram<u32>),
    pub ungated_graphs: u64,
}

fn histogram() -> Histogram<u32> {
    Histogram::new(2).expect("two significant figures are supported")
}

fn percentiles(waits: &Histogram<u32>) -> [Nanos; 2] {
    [0.5, 0.99].map(|quantile| waits.value_at_quantile(quantile).saturating_mul(MICROSECOND))
}

impl Meter {
    pub fn new(now: Nanos) -> Self {
        let first = Reading { at: now, launches: 0, gpu_time: 0 };
        Self {
            launches: 0,
            gpu_time: 0,
            readings: [first; 2],
            waited: 0,
            waits: histogram(),
            stint: (first, histogram()),
            ungated_graphs: 0,
        }
    }

    fn reading(&self, now: Nanos) -> Reading {
        Reading { at: now, launches: self.launches, gpu_time: self.gpu_time }
    }

    /// The share of the GPU and the launches a second, since a reading.
    fn rates(&self, now: Nanos, since: Reading) -> [f64; 2] {
        let (gpu_time, launches) = (self.gpu_time - since.gpu_time, self.launches - since.launches);
        [gpu_time as f64, launches as f64 * SECOND as f64].map(|amount| amount / (now - since.at).max(1) as f64)
    }

    fn readings_at(&self, now: Nanos) -> [Reading; 2] {
        let current = self.reading(now);
        match (now - self.readings[1].at) / SECOND {
            0 => self.readings,
            1 => [self.readings[1], current],
            _ => [Reading { at: now - SECOND, ..current }, current],
        }
    }

    pub fn completed(&mut self, now: Nanos, launches: u32, gpu_time: Nanos) {
        self.readings = self.readings_at(now);
        self.launches = self.launches.saturating_add(launches.into());
        self.gpu_time = self.gpu_time.saturating_add(gpu_time);
    }

    pub fn waited(&mut self, time: Nanos) {
        self.waited = self.waited.saturating_add(time);
        // The histogram grows to fit any value.
        let _ = [&mut self.waits, &mut self.stint.1].map(|waits| waits.record(time / MICROSECOND));
    }

    pub fn begin_stint(&mut self, now: Nanos) {
        self.stint = (self.reading(now), histogram());
    }

    pub fn stint(&self, now: Nanos, job: &Job) -> Stint {
        let (since, waits) = &self.stint;
        let ([gpu_share, launch_rate], [wait_p50_ns, wait_p99_ns]) = (self.rates(now, *since), percentiles(waits));
        let wait_rate = waits.len() as f64 * SECOND as f64 / (now - since.at).max(1) as f64;
        let name = job.attributes.name.clone();
        Stint { job: job.id, name, gpu_share, launch_rate, wait_rate, wait_p50_ns, wait_p99_ns }
    }

    pub fn usage(&self, now: Nanos, memory_bytes: u64) -> Usage {
        let [gpu_share, launch_rate] = self.rates(now, self.readings_at(now)[0]);
        let [wait_p50_ns, wait_p99_ns] = percentiles(&self.waits);
        Usage {
            launches: self.launches,
            gpu_time_ns: self.gpu_time,
            gpu_share,
            launch_rate,
            waits: self.waits.len(),
            waited_ns: self.waited,
            wait_p50_ns,
            wait_p99_ns,
            memory_bytes,
            ungated_graphs: self.ungated_graphs,
        }
    }
}
