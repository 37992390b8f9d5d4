//! Earliest deadline first. Jobs without one run when no deadline is pending.

use cugate_sdk::parts::*;
use cugate_sdk::*;

const NO_DEADLINE: Rank = 0;

#[derive(Default)]
struct Timing {
    /// From the label: how long each burst or request may take.
    allowance: Option<Nanos>,
    /// The deadline that a hint gave.
    hinted: Option<Nanos>,
    in_request: bool,
}

struct Deadline {
    ranks: Ranks,
    jobs: Map<JobId, Timing>,
    /// How many jobs have a deadline. An idle job keeps its last, so that the others stay ready to stop.
    timed: usize,
}

impl Deadline {
    fn count(&mut self, job: JobId, timed: bool) {
        let was_timed = self.ranks.rank(job).is_some_and(|rank| rank != NO_DEADLINE);
        self.timed = self.timed + usize::from(timed) - usize::from(was_timed);
        self.ranks.gate_top(self.timed > 1);
    }

    /// Ranks the work that begins now.
    fn begin(&mut self, job: JobId) {
        let Some(timing) = self.jobs.get(&job) else { return };
        let due = timing.hinted.or(timing.allowance.map(|allowance| host::now().saturating_add(allowance)));
        self.count(job, due.is_some());
        self.ranks.set_rank(job, due.map_or(NO_DEADLINE, least_first));
    }
}

fn read(job: JobId, text: &str) -> Option<Nanos> {
    parse::duration(text).inspect_err(|error| log!("ignoring the deadline of job {job}: {error}")).ok()
}

impl Policy for Deadline {
    const NAME: &str = "deadline";
    const ABOUT: &str = "Runs the job whose deadline is earliest, from --label deadline=20ms or from hints";
    const SETTINGS: &[Setting] = &Tuning::SETTINGS;

    fn new(setup: &Setup) -> Result<Self, String> {
        Ok(Self { ranks: Ranks::new(setup, Members::Jobs, Tuning::read(setup)?), jobs: Map::default(), timed: 0 })
    }

    fn job_joined(&mut self, job: &Job) {
        self.job_changed(job);
    }

    fn job_changed(&mut self, job: &Job) {
        self.jobs.entry(job.id).or_default().allowance = job.label("deadline").and_then(|text| read(job.id, text));
        self.ranks.put(job.id, self.ranks.rank(job.id).unwrap_or(NO_DEADLINE), job.weight);
        self.begin(job.id);
    }

    fn job_left(&mut self, job: JobId) {
        self.count(job, false);
        self.jobs.remove(&job);
        self.ranks.remove(job);
    }

    fn client_joined(&mut self, _: &Client) {
        self.ranks.set_under_mps(sharing::under_mps());
    }

    fn client_left(&mut self, _: JobId, _: ClientId) {
        self.ranks.set_under_mps(sharing::under_mps());
    }

    fn job_busy(&mut self, job: JobId) {
        if let Some(timing) = self.jobs.get_mut(&job).filter(|timing| !timing.in_request) {
            timing.hinted.take_if(|due| *due < host::now());
            self.begin(job);
        }
        self.ranks.set_busy(job, true);
    }

    fn job_idle(&mut self, job: JobId) {
        self.ranks.set_busy(job, false);
    }

    fn completed(&mut self, work: &Work) {
        self.ranks.charge(work.job, work.gpu_time, work.launches);
    }

    fn timer(&mut self, token: u32) {
        self.ranks.timer(token);
    }

    /// No hint follows a marked request, so one without a deadline must not keep the rank of the last.
    fn request_began(&mut self, request: &Request) {
        if request.client != 0 && self.jobs.get(&request.job).is_some_and(|it| it.hinted.or(it.allowance).is_none()) {
            self.begin(request.job);
        }
    }

    fn hint(&mut self, job: JobId, key: &str, value: &str) {
        let (now, Some(timing)) = (host::now(), self.jobs.get_mut(&job)) else { return };
        match (key, value) {
            ("deadline", "") => timing.hinted = None,
            ("deadline", _) => timing.hinted = read(job, value).map(|left| now.saturating_add(left)),
            ("request", "begin") => {
                (timing.in_request, timing.hinted) = (true, timing.hinted.filter(|due| *due >= now))
            }
            ("request", _) => (timing.in_request, timing.hinted) = (false, None),
            _ => return,
        }
        // The deadline may follow `begin`; until then, and after `end`, the job keeps its rank.
        if key == "deadline" || timing.in_request && timing.allowance.is_some() {
            self.begin(job);
        }
        self.ranks.hint(job, key, value);
    }
}

export!(Deadline);
