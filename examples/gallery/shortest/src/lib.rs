//! Shortest remaining time: the job that is closest to finishing a request runs.
//!
//! After Schrage, "A Proof of the Optimality of the Shortest Remaining Processing Time Discipline", 1968.

use cugate_sdk::parts::*;
use cugate_sdk::*;

#[derive(Default)]
struct Shortest {
    /// The GPU time that each kind of a job's requests usually takes.
    costs: Map<JobId, Map<String, Nanos>>,
}

impl Shortest {
    /// One that has outrun its kind is taken to need as much again as its excess.
    fn remaining(&self, request: &OpenRequest) -> Nanos {
        let cost = self.costs.get(&request.job).and_then(|costs| costs.get(&request.name));
        cost.unwrap_or(&0).abs_diff(request.served)
    }
}

impl Policy for Shortest {
    const NAME: &str = "shortest";
    const ABOUT: &str = "Runs the request with the least GPU time left";

    fn new(_: &Setup) -> Result<Self, String> {
        Ok(Self::default())
    }

    fn job_left(&mut self, job: JobId) {
        self.costs.remove(&job);
    }
}

impl Ranking for Shortest {
    /// Jobs without requests take turns below. What is launched already is left to do, whatever the guess.
    fn rank(&mut self, job: &JobState) -> Rank {
        let guess = job.requests.iter().map(|request| self.remaining(request)).min();
        guess.map_or(0, |guess| least_first(guess.max(job.pending().time / job.requests.len() as u64)))
    }

    fn request_served(&mut self, request: &OpenRequest) {
        let costs = self.costs.entry(request.job).or_default();
        // Names that never repeat would fill the policy's memory.
        if costs.len() > 100 {
            costs.clear();
        }
        let cost = costs.entry(request.name.clone()).or_insert(request.served);
        *cost = (*cost * 7 + request.served) / 8;
    }
}

export!(Ranked<Shortest>);
