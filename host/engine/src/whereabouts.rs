//! Tells each GPU's scheduler which others a job is on.

use cugate_core::{Event, JobId, Nanos};

use crate::Engine;

/// Call with every engine of a placement, when the job has come to one or left one.
pub fn tell_whereabouts<'a>(now: Nanos, job: JobId, engines: impl IntoIterator<Item = &'a mut Engine>) {
    let uuid = |engine: &Engine| engine.scheduler().device().uuid.clone();
    let mut hosts: Vec<_> = engines.into_iter().filter(|engine| engine.scheduler().has_job(job)).collect();
    hosts.sort_by_cached_key(|engine| uuid(engine));
    let all: Vec<_> = hosts.iter().map(|engine| uuid(engine)).collect();
    for (index, engine) in hosts.into_iter().enumerate() {
        engine.handle(now, Event::OtherGpus(job, [&all[..index], &all[index + 1..]].concat()));
    }
}
