//! Requests, which a policy hears of both by their own hooks and as hints.

use super::Scheduler;
use crate::policy::Hook;
use crate::requests::{BARE, Key, Summary};
use crate::types::*;
use crate::units;

impl Scheduler {
    pub(super) fn begin_request(&mut self, client: ClientId, opening: Opening) {
        let (job, arrival) = (self.world.client(client).client.job, self.world.now.saturating_sub(opening.waited));
        let Opening { number, thread, name, allowed, .. } = opening;
        let deadline = allowed.map(|allowed| arrival.saturating_add(allowed));
        self.add_request((client, number), Request { id: 0, job, client, thread, name, arrival, deadline });
    }

    fn add_request(&mut self, key: Key, mut request: Request) {
        let requests = &mut self.world.job(request.job).requests;
        if requests.has_room_for(key) {
            let before = requests.summary();
            self.last_request += 1;
            request.id = self.last_request;
            self.world.job(request.job).requests.insert(key, request.clone());
            self.tell_as_hints(request.job, before);
            self.tell(Hook::RequestBegan(&request));
        }
    }

    pub(super) fn end_request(&mut self, job: JobId, key: Key) {
        let requests = &mut self.world.job(job).requests;
        let before = requests.summary();
        if let Some(request) = requests.remove(key) {
            self.tell_as_hints(job, before);
            self.tell(Hook::RequestEnded(job, request.id));
        }
    }

    pub(super) fn end_requests_of(&mut self, job: JobId, client: ClientId) {
        while let Some(key) = self.world.job(job).requests.first_of(client) {
            self.end_request(job, key);
            self.apply_actions();
        }
    }

    fn tell_as_hints(&mut self, job: JobId, before: Summary) {
        for (key, value) in self.world.jobs[&job].requests.summary().hints(before, self.world.now) {
            self.tell(Hook::Hint { job, key, value: &value });
        }
    }

    /// Makes a request of the hints that an application or the operator gave.
    pub(super) fn read_hint(&mut self, job: JobId, key: &str, value: &str) {
        let now = self.world.now;
        let bare_deadline = &mut self.world.job(job).requests.bare_deadline;
        match (key, value) {
            ("deadline", _) => *bare_deadline = units::duration(value).ok().map(|time| now.saturating_add(time)),
            ("request", "begin" | "end") => {
                let deadline = bare_deadline.take();
                self.end_request(job, BARE);
                if value == "begin" {
                    self.add_request(BARE, Request { job, arrival: now, deadline, ..Request::default() });
                }
            }
            _ => {}
        }
    }
}
