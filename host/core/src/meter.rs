//! The usage of one job or client, for `cugate status`.

use hdrhistogram::Histogram;

use crate::status::Usage;
use crate::types::{MICROSECOND, Nanos, SECOND};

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
    pub ungated_graphs: u64,
}

impl Meter {
    pub fn new(now: Nanos) -> Self {
        Self {
            launches: 0,
            gpu_time: 0,
            readings: [Reading { at: now, launches: 0, gpu_time: 0 }; 2],
            waited: 0,
            waits: Histogram::new(2).expect("two significant figures are supported"),
            ungated_graphs: 0,
        }
    }

    fn readings_at(&self, now: Nanos) -> [Reading; 2] {
        let current = Reading { at: now, launches: self.launches, gpu_time: self.gpu_time };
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
        let _ = self.waits.record(time / MICROSECOND);
    }

    pub fn usage(&self, now: Nanos, memory_bytes: u64) -> Usage {
        let [since, _] = self.readings_at(now);
        let span = (now - since.at).max(1) as f64;
        Usage {
            launches: self.launches,
            gpu_time_ns: self.gpu_time,
            gpu_share: (self.gpu_time - since.gpu_time) as f64 / span,
            launch_rate: (self.launches - since.launches) as f64 * SECOND as f64 / span,
            waits: self.waits.len(),
            waited_ns: self.waited,
            wait_p50_ns: self.waits.value_at_quantile(0.5).saturating_mul(MICROSECOND),
            wait_p99_ns: self.waits.value_at_quantile(0.99).saturating_mul(MICROSECOND),
            memory_bytes,
            ungated_graphs: self.ungated_graphs,
        }
    }
}
