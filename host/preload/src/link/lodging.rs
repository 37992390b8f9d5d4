//! What a client tells its scheduler about swapping, and the terms that it gets.

use cugate_core::Nanos;
use cugate_core::residency::{Footprint, Lodging, Moved, Terms};
use cugate_ipc::message::Report;
use cugate_ipc::now;

use super::client::Link;
use super::line::{Engaged, GRACE, Generation, Line, Lodger};
use crate::process::guard::lock;

impl Line {
    /// Without a scheduler nobody is waited for.
    #[inline]
    pub fn terms(&self) -> Terms {
        if self.generation() == 0 || !self.process.is_scheduled() { Terms::default() } else { self.page.terms.get() }
    }

    /// How much may be off the card through allocations that did not fit. The last scheduler's word outlasts it.
    pub fn overflow(&self) -> u64 {
        if self.terms().waits { 0 } else { self.page.terms.get().overflow }
    }
}

impl Link {
    fn report_lodging(&self, lodger: &Lodger, free: Option<u64>) {
        self.send([Report::Lodging(Lodging { free, ..lodger.lodging(self.line) })]);
    }

    pub fn report_footprint(&self, footprint: Footprint, free: Option<u64>) {
        let mut lodger = lock(&self.line.lodger);
        lodger.footprint = Some(footprint);
        self.report_lodging(&lodger, free);
    }

    pub fn report_returning(&self, returning: bool) {
        let mut lodger = lock(&self.line.lodger);
        lodger.returning = returning;
        self.report_lodging(&lodger, None);
    }

    /// A later scheduler did not order it.
    pub fn report_move(&self, moved: Moved, ordered_on: Generation) {
        let order = if self.line.generation() == ordered_on { moved.order } else { 0 };
        self.send([Report::Moved(Moved { order, ..moved })]);
    }
}

/// One thread's wait for room. It must be ended.
pub struct Want<'a> {
    link: &'a Link,
    ticket: u64,
    /// The connection that it was last reported on, with the refusals that there had been before.
    since: (Generation, u32),
    /// The bytes and the free memory that were reported.
    told: Option<(u64, Option<u64>)>,
    began: Nanos,
    _engaged: Engaged<'a>,
}

impl<'a> Want<'a> {
    pub fn new(link: &'a Link) -> Self {
        let line = link.line;
        let since = (line.generation(), line.page.terms.get().refusals);
        Self { link, ticket: link.next_ticket(), since, told: None, began: now(), _engaged: line.engage() }
    }

    /// Asks for what is off the card, and this much more. Only news is sent.
    pub fn ask(&mut self, bytes: u64, free: Option<u64>) {
        let line = self.link.line;
        if self.since.0 != line.generation() {
            (self.since, self.told) = ((line.generation(), line.page.terms.get().refusals), None);
        }
        if self.told.replace((bytes, free)) != self.told {
            let mut lodger = lock(&line.lodger);
            lodger.wants.insert(self.ticket, (bytes, self.since.1));
            self.link.report_lodging(&lodger, free);
        }
    }

    /// Whether it has been refused, or has lasted as long as any may.
    pub fn is_over(&self) -> bool {
        let line = self.link.line;
        let (generation, terms) = (line.generation(), line.terms());
        let is_refused = self.since.0 != 0 && self.since.0 == generation && self.since.1 != terms.refusals;
        let is_overdue = terms.waits && now() - self.began >= terms.patience.saturating_add(GRACE);
        is_refused || is_overdue || !line.process.is_scheduled()
    }

    pub fn end(self, free: Option<u64>) {
        let mut lodger = lock(&self.link.line.lodger);
        if lodger.wants.remove(&self.ticket).is_some() {
            self.link.report_lodging(&lodger, free);
        }
    }
}
