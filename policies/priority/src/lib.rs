//! Strict priority, between jobs or between the streams of a process.

#[cfg(test)]
mod tests;

use cugate_sdk::parts::*;
use cugate_sdk::*;

const STREAMS: Setting =
    Setting::new("streams", "auto", "Rank streams by CUDA priority: on, off, or auto for on inside one process");

struct Priority {
    ranks: Ranks,
    /// Present when queues are ranked, and not jobs.
    streams: Option<Streams>,
}

impl Priority {
    fn set_job_busy(&mut self, job: JobId, busy: bool) {
        if self.streams.is_none() {
            self.ranks.set_busy(job, busy);
        }
    }

    fn with_streams(&mut self, change: impl FnOnce(&mut Streams, &mut Ranks)) {
        if let Some(streams) = &mut self.streams {
            change(streams, &mut self.ranks);
        }
    }
}

impl Policy for Priority {
    const NAME: &str = "priority";
    const ABOUT: &str = "Stops lower priorities while a higher one has work";
    const SETTINGS: &[Setting] = &[TURN, MPS_TURN, WELL_USED, LINGER, MIN_SHARE, PERIOD, STREAMS, PATIENCE];

    fn new(setup: &Setup) -> Result<Self, String> {
        let tuning = Tuning::read(setup)?;
        let patience = read_patience(setup)?.min(setup.max_hold / 2);
        let by_stream = setup.get("streams", |text| match text.trim().eq_ignore_ascii_case("auto") {
            true => Ok(setup.placement == Placement::Embedded),
            false => parse::switch(text).map_err(|error| error + ", or auto"),
        })?;
        // The streams of a process run side by side, and turns would undo that.
        let (kind, tuning) = match by_stream {
            true => (Members::Queues, Tuning { turn: 0, mps_turn: 0, ..tuning }),
            false => (Members::Jobs, tuning),
        };
        Ok(Self { ranks: Ranks::new(setup, kind, tuning), streams: by_stream.then(|| Streams::new(patience)) })
    }

    fn job_joined(&mut self, job: &Job) {
        self.job_changed(job);
    }

    fn job_changed(&mut self, job: &Job) {
        match &mut self.streams {
            Some(streams) => streams.put_job(job, &mut self.ranks),
            None => self.ranks.put(job.id, job.priority.into(), job.weight),
        }
    }

    fn job_left(&mut self, job: JobId) {
        match &mut self.streams {
            Some(streams) => streams.remove_job(job),
            None => self.ranks.remove(job),
        }
    }

    fn queue_opened(&mut self, queue: &Queue) {
        self.with_streams(|streams, ranks| streams.open(queue, ranks));
    }

    fn queue_closed(&mut self, job: JobId, queue: QueueId) {
        self.with_streams(|streams, ranks| streams.close(job, queue, ranks));
    }

    fn client_joined(&mut self, _: &Client) {
        self.ranks.set_under_mps(sharing::under_mps());
    }

    fn client_left(&mut self, _: JobId, _: ClientId) {
        self.ranks.set_under_mps(sharing::under_mps());
    }

    fn job_busy(&mut self, job: JobId) {
        self.set_job_busy(job, true);
    }

    fn job_idle(&mut self, job: JobId) {
        self.set_job_busy(job, false);
    }

    fn queue_busy(&mut self, _: JobId, queue: QueueId) {
        self.with_streams(|streams, ranks| streams.set_busy(queue, true, ranks));
    }

    fn queue_idle(&mut self, _: JobId, queue: QueueId) {
        self.with_streams(|streams, ranks| streams.set_busy(queue, false, ranks));
    }

    fn queue_waits(&mut self, _: JobId, queue: QueueId, other: QueueId) {
        self.with_streams(|streams, ranks| streams.waits(queue, other, ranks));
    }

    fn completed(&mut self, work: &Work) {
        self.ranks.charge(if self.streams.is_some() { work.queue } else { work.job }, work.gpu_time, work.launches);
        self.with_streams(|streams, ranks| streams.moved(work.queue, ranks));
    }

    fn timer(&mut self, token: u32) {
        self.ranks.timer(token);
        self.with_streams(|streams, ranks| streams.timer(token, ranks));
    }

    fn hint(&mut self, job: JobId, key: &str, value: &str) {
        match &mut self.streams {
            Some(streams) => streams.hint(job, key, value, &mut self.ranks),
            None => self.ranks.hint(job, key, value),
        }
    }
}

export!(Priority);
