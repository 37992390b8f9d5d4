//! The link of each GPU that the process uses, in the placement that its settings choose.

use std::io;

use cugate_cuda::{Driver, Ordinal};

use super::client::Link;
use super::embedded::Embedded;
use super::line::Line;
use super::policy::EmbeddedPolicy;
use super::remote::Remote;
use crate::device::gpu;
use crate::process::once::Once;
use crate::process::say::say;
use crate::process::state::Process;
use crate::process::threads;

pub const MAX_GPUS: usize = 64;

pub struct Links {
    process: &'static Process,
    driver: &'static Driver,
    /// Present in the embedded placement.
    policy: Option<EmbeddedPolicy>,
    by_ordinal: [Once<Option<&'static Link>>; MAX_GPUS],
}

impl Links {
    pub fn new(process: &'static Process, driver: &'static Driver) -> Self {
        let policy = process.settings.policy.as_ref().map(|source| EmbeddedPolicy::load(source, &process.settings));
        Self { process, driver, policy, by_ordinal: [const { Once::new() }; MAX_GPUS] }
    }

    /// Makes the link on first use.
    pub fn to(&self, device: Ordinal) -> Option<&'static Link> {
        let open = || threads::on_large_stack(|| self.open(device)).flatten();
        let complain = |error| say(format_args!("GPU {device} is not scheduled: {error}"));
        let link = self.by_ordinal.get(usize::try_from(device).ok()?)?;
        link.get_or_set_up(|| open().map_err(complain).ok().flatten())?.inspect(|link| link.follow_requests())
    }

    pub fn all(&self) -> impl Iterator<Item = &'static Link> {
        self.by_ordinal.iter().filter_map(|link| *link.get()?)
    }

    /// Gives nothing if there is no such GPU.
    fn open(&self, ordinal: Ordinal) -> io::Result<Option<&'static Link>> {
        let Some(gpu) = gpu::query(self.driver, ordinal) else { return Ok(None) };
        let line = &*Box::leak(Box::new(Line::new(self.process, gpu)?));
        line.tracer.introduce();
        let Some(policy) = &self.policy else {
            return Ok(Some(Link::new(line, Remote::start(line, self.process.settings.job.runtime.clone())?)));
        };
        let embedded = Embedded::start(line, policy.reviewer())?;
        policy.attach(embedded, &self.process.ledger);
        embedded.connect();
        Ok(Some(Link::new(line, embedded)))
    }
}
