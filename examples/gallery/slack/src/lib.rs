//! Least slack first: of the requests that can still meet their deadlines, the one that can wait least runs.
//!
//! After Mok, "Fundamental Design Problems of Distributed Systems for the Hard-Real-Time Environment", MIT, 1983.

use cugate_sdk::parts::*;
use cugate_sdk::*;

/// A request that is sure to be late goes behind those that are not, and ahead of every job's priority.
const LATE: Rank = 1 << 32;

#[derive(Default)]
struct Slack {
    /// The GPU time that each kind of a job's requests usually takes.
    costs: Map<JobId, Map<String, Nanos>>,
    ranks: Map<JobId, Rank>,
    /// Ranks stand for this long, or two equal slacks would trade places at every kernel.
    quantum: Nanos,
    /// When to rank again. A request's beginning or end makes that now.
    stale_at: Nanos,
}

impl Slack {
    fn urgency(&self, request: &OpenRequest) -> Option<Rank> {
        let cost = self.costs.get(&request.job).and_then(|costs| costs.get(&request.name));
        let latest_start = request.deadline?.saturating_sub(cost.map_or(0, |cost| cost.saturating_sub(request.served)));
        Some(if latest_start < host::now() { LATE } else { least_first(latest_start) })
    }
}

impl Policy for Slack {
    const NAME: &str = "slack";
    const ABOUT: &str = "Runs the request with the least slack before its deadline";
    const SETTINGS: &[Setting] = &[Setting::new("quantum", "4ms", "How often slacks are compared; at least 1ms")];

    fn new(setup: &Setup) -> Result<Self, String> {
        Ok(Self { quantum: setup.duration("quantum")?.max(MILLISECOND), ..Self::default() })
    }

    fn request_began(&mut self, _: &Request) {
        self.stale_at = 0;
    }

    fn job_left(&mut self, job: JobId) {
        self.costs.remove(&job);
    }
}

impl Ranking for Slack {
    fn survey(&mut self, jobs: &Jobs) -> bool {
        let is_stale = host::now() >= self.stale_at;
        if is_stale {
            let most_urgent = |job: &JobState| job.requests.iter().filter_map(|request| self.urgency(request)).max();
            self.ranks = jobs.iter().filter_map(|job| Some((job.id, most_urgent(job)?))).collect();
            self.stale_at = host::now().saturating_add(self.quantum);
        }
        is_stale
    }

    fn tick(&self) -> Option<Nanos> {
        (self.ranks.len() > 1).then_some(self.quantum)
    }

    fn rank(&mut self, job: &JobState) -> Rank {
        self.ranks.get(&job.id).copied().unwrap_or(job.priority.into())
    }

    fn request_served(&mut self, request: &OpenRequest) {
        let costs = self.costs.entry(request.job).or_default();
        // Names that never repeat would fill the policy's memory.
        if costs.len() > 100 {
            costs.clear();
        }
        let cost = costs.entry(request.name.clone()).or_insert(request.served);
        (*cost, self.stale_at) = ((*cost * 7 + request.served) / 8, 0);
    }
}

export!(Ranked<Slack>);
