//! `cugate serve --follow`: a thread that looks at a tag, and asks the arbiter for a change as any command does.
//!
//! It has pulled, verified and compiled a policy by then, so the scheduling thread waits for none of that.

use std::fs::File;
use std::os::fd::AsFd;
use std::time::Duration;

use cugate_core::tenure::TermId;
use cugate_core::units::{self, ValueError};
use cugate_core::{Pairs, text};
use cugate_ipc::changes::{Following, Request};
use cugate_ipc::control;
use cugate_ipc::history::{Term, date};
use cugate_ipc::message::{Command, Reply, Role};
use cugate_ipc::runtime::Runtime;
use cugate_quiet::say;
use cugate_registry::{Digest, Kind, Pulled};
use cugate_wasm::Loader;

use super::course::{self, Course};
use crate::remote::Remote;
use crate::terms;

pub fn period(typed: &str) -> Result<Duration, ValueError> {
    let usable = |time: &Duration| (Duration::from_millis(100)..=Duration::from_secs(24 * 3600)).contains(time);
    let time = Duration::from_nanos(units::duration(typed)?);
    Some(time).filter(usable).ok_or_else(|| ValueError::new(typed, "between 100ms and a day"))
}

/// Why the tag's policy is not in force.
#[derive(Clone)]
struct Trouble {
    why: String,
    retry: Retry,
}

#[derive(Clone, Copy, PartialEq)]
enum Retry {
    /// At the next look.
    Soon,
    /// After a longer pause, and no sooner than the registry asks.
    Later(Option<Duration>),
    /// Once the tag has moved, or the history no longer ends with this entry.
    After(TermId),
    /// Once the tag has moved.
    Never,
}

impl Retry {
    fn because(self, why: impl ToString) -> Trouble {
        Trouble { why: why.to_string(), retry: self }
    }
}

impl From<cugate_registry::Error> for Trouble {
    fn from(error: cugate_registry::Error) -> Self {
        let retry = match error.kind {
            // A signature comes a moment after its push.
            Kind::Unsigned => Retry::Soon,
            Kind::Unfit => Retry::Never,
            Kind::Unavailable(asked) => Retry::Later(asked),
            Kind::Missing | Kind::Other => Retry::Later(None),
        };
        retry.because(error)
    }
}

pub struct Follower {
    remote: Remote,
    loader: Loader,
    runtime: Runtime,
    period: Duration,
    report: Following,
    /// Where the tag was when that was last dealt with, and why its policy was refused if it was.
    settled: Option<(Digest, Option<Trouble>)>,
}

impl Follower {
    pub fn new(remote: Remote, loader: Loader, runtime: Runtime, period: Duration) -> Self {
        let report = Following { reference: remote.reference().to_string(), ..Following::default() };
        Self { remote, loader, runtime, period, report, settled: None }
    }

    pub fn run(mut self) {
        let mut failures = 0;
        self.tell_arbiter();
        loop {
            let trouble = self.look().err();
            let asked = match trouble.as_ref().map(|trouble| trouble.retry) {
                Some(Retry::Later(asked)) => Some(asked),
                _ => None,
            };
            failures = if asked.is_some() { u32::saturating_add(failures, 1) } else { 0 };
            let reference = &self.report.reference;
            let trouble =
                trouble.map(|it| format!("the policy stays as it is, and does not follow {reference}: {}", it.why));
            match &trouble {
                _ if trouble == self.report.trouble => {}
                Some(trouble) => say(text::block(trouble)),
                None => say(format_args!("following {reference} again")),
            }
            self.report.trouble = trouble;
            self.tell_arbiter();
            std::thread::sleep(course::pause(self.period, failures, asked.flatten(), fastrand::f64()));
        }
    }

    /// A report that is lost is made up for by the next.
    fn tell_arbiter(&self) {
        let _ = control::send(&self.runtime, Command::Following(self.report.clone()));
    }

    /// Also keeps what has been ejected out of the next start.
    fn history(&self) -> Result<Vec<Term>, Trouble> {
        let reply = control::send(&self.runtime, Command::History).map_err(|error| Retry::Soon.because(error))?;
        let history = if let Reply::History(history) = reply { history } else { Vec::new() };
        let is_bad = |pulled: &Pulled| course::ejected(&history, &pulled.digest.to_string()).is_some();
        let _ = self.remote.cache.forget(self.remote.reference(), is_bad);
        Ok(history)
    }

    fn look(&mut self) -> Result<(), Trouble> {
        let resolved = self.remote.repository.resolve();
        let (history, digest) = (self.history()?, resolved?);
        (self.report.digest, self.report.checked) = (Some(digest.to_string()), Some(date()));
        let (settings, last) = match (course::course(&history, &self.report.reference), history.last()) {
            (Course::Follow(settings), Some(last)) => (settings, last),
            (Course::Trial, _) => return Ok(()),
            _ => {
                let remedy = "give the tag to `cugate policy use` to follow it again";
                return Err(Retry::Soon.because(format!("the operator has chosen or pinned a policy since; {remedy}")));
            }
        };
        let is_there = last.provenance.as_ref().is_some_and(|it| it.digest == digest.to_string());
        let ejected = course::ejected(&history, &digest.to_string());
        let refusal = match self.settled.clone() {
            _ if is_there => None,
            // An ejection from before a restart counts too.
            None if ejected.is_some() => None,
            Some((seen, None)) if seen == digest => None,
            Some((seen, Some(it)))
                if seen == digest && [Retry::Never, Retry::After(last.number)].contains(&it.retry) =>
            {
                Some(it)
            }
            _ => {
                let refusal = self.swap(&digest, settings, last.number).err();
                if refusal.as_ref().is_none_or(|it| matches!(it.retry, Retry::Never | Retry::After(_))) {
                    self.settled = Some((digest, refusal.clone()));
                }
                return refusal.map_or(Ok(()), Err);
            }
        };
        self.settled = Some((digest.clone(), refusal.clone()));
        let ejection = ejected.map(|term| {
            let why = terms::ending(term);
            let remedy = "push a fix, or try it again with `cugate policy use`";
            Retry::Never.because(format!("{digest} was {}; {remedy}", why.lines().next().unwrap_or_default()))
        });
        refusal.or(ejection).map_or(Ok(()), Err)
    }

    fn swap(&mut self, digest: &Digest, settings: Pairs, after: TermId) -> Result<(), Trouble> {
        let Remote { repository, cache, demands } = &mut self.remote;
        let (pulled, content) = cugate_registry::pull_digest(repository, cache, demands, digest)?;
        self.loader.load_bytes(&content).map_err(|error| {
            let retry = if error.may_pass() { Retry::Later(None) } else { Retry::Never };
            retry.because(format!("{digest} does not load: {error}"))
        })?;
        let file = File::open(cache.file(&pulled.content)).map_err(|error| Retry::Soon.because(error))?;
        let request = Command::Policy(Request::Follow { policy: self.remote.delivery(&pulled), settings, after });
        let (_, reply) =
            control::open_with(&self.runtime, Role::Command(request), Some(file.as_fd())).map_err(|error| {
                if matches!(error, control::Error::Refused(_)) { Retry::After(after) } else { Retry::Soon }
                    .because(error)
            })?;
        self.remote.remember(&pulled);
        if let Reply::Changed(changed) = reply {
            let policy = terms::title_and_settings(&changed.term);
            say(format_args!("{} has moved to {digest}, so {policy} takes over", self.report.reference));
        }
        Ok(())
    }
}
