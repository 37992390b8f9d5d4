//! Requests and hints, each of which reaches a policy as the other too.

use super::{FakeHost, RequestSpec};
use crate::*;

/// A job's requests as hints tell of them: whether there are any, and the earliest deadline.
pub(super) type Summary = (bool, Option<Nanos>);

/// Requests and hints.
impl<P: Policy> FakeHost<P> {
    /// A request begins. It makes no queue busy.
    #[track_caller]
    pub fn begin(&mut self, job: JobId, spec: RequestSpec) -> RequestId {
        let Queue { client, thread, job: owner, .. } = self.world.queue(spec.queue.unwrap_or(self.queue(job))).queue;
        assert_eq!(owner, job, "that queue is another job's");
        let arrival = self.world.now.saturating_sub(spec.waited);
        let deadline = spec.deadline.map(|allowed| arrival.saturating_add(allowed));
        let id = self.add_request(Request { id: 0, job, client, thread, name: spec.name, arrival, deadline });
        self.settle();
        id
    }

    /// The request ends.
    #[track_caller]
    pub fn end(&mut self, request: RequestId) {
        let job = self.world.requests.get(&request).expect("that request is not open").job;
        let before = self.summary(job);
        self.world.requests.remove(&request);
        self.tell_as_hints(job, before);
        self.call(|policy| policy.request_ended(job, request));
    }

    /// A hint. `request` with `begin` or `end` marks a request too, which takes its deadline from a `deadline` before it.
    #[track_caller]
    pub fn hint(&mut self, job: JobId, key: &str, value: &str) {
        self.world.job_mut(job).hints.insert(key.into(), value.into());
        self.tell(|policy| policy.hint(job, key, value));
        let arrival = self.world.now;
        let bare_deadline = &mut self.world.job_mut(job).bare_deadline;
        match (key, value) {
            ("deadline", _) => *bare_deadline = parse::duration(value).ok().map(|time| arrival.saturating_add(time)),
            ("request", "begin" | "end") => {
                let (deadline, name) = (bare_deadline.take(), String::new());
                self.end_requests(job, 0);
                if value == "begin" {
                    self.add_request(Request { id: 0, job, client: 0, thread: 0, name, arrival, deadline });
                }
            }
            _ => {}
        }
        self.settle();
    }

    fn add_request(&mut self, mut request: Request) -> RequestId {
        let before = self.summary(request.job);
        self.world.last_request += 1;
        request.id = self.world.last_request;
        self.world.requests.insert(request.id, request.clone());
        self.tell_as_hints(request.job, before);
        self.tell(|policy| policy.request_began(&request));
        request.id
    }

    /// The client of a request that hints mark is zero.
    pub(super) fn end_requests(&mut self, job: JobId, client: ClientId) {
        while let Some(open) = self.world.requests.values().find(|open| (open.job, open.client) == (job, client)) {
            self.end(open.id);
        }
    }

    fn summary(&self, job: JobId) -> Summary {
        let marked = || self.world.requests.values().filter(|open| open.job == job && open.client != 0);
        (marked().next().is_some(), marked().filter_map(|open| open.deadline).min())
    }

    pub(super) fn tell_as_hints(&mut self, job: JobId, before: Summary) {
        let (any, deadline) = self.summary(job);
        if any && deadline != before.1 {
            let left = deadline.map(|due| format!("{}us", due.saturating_sub(self.world.now) / MICROSECOND));
            let left = left.unwrap_or_default();
            self.tell(|policy| policy.hint(job, "deadline", &left));
        }
        if any != before.0 {
            self.tell(|policy| policy.hint(job, "request", if any { "begin" } else { "end" }));
        }
    }
}
