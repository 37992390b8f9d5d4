//! What `policy check` and `policy test` can find wrong with a run, and how they say it.

use std::io::Write;

use cugate_core::units::show_duration;
use cugate_core::{Nanos, Rules, StartError, text};
use cugate_simulate::{Outcome, Scenario};

use crate::progress::Runs;
use crate::simulate::notes;
use crate::simulate::watched::Subject;

/// Of the policy's log, under a scenario that failed.
const LOG_LINES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Trap,
    Watchdog,
    Ejection,
    /// With the index of the stream.
    Stall(usize),
    Unfinished,
    Miss,
    Refusal,
}

/// The text is safe to print.
pub struct Finding {
    pub kind: Kind,
    pub text: String,
}

#[derive(Default)]
pub struct Findings {
    pub found: Vec<Finding>,
    /// Empty if the run could not go on.
    pub outcome: Outcome,
}

/// The longest that a stream with work may finish none.
pub fn longest_stall(rules: &Rules) -> Nanos {
    rules.max_hold / 10 * 9
}

impl Findings {
    /// Runs the scenario, and finds the traps, watchdog hits and ejections. The error is that of rejected settings.
    pub fn of(subject: &Subject, scenario: &Scenario, progress: &Runs) -> Result<Self, StartError> {
        let mut findings = match subject.run(scenario, progress, None) {
            Ok(outcome) => Self { found: Vec::new(), outcome },
            Err(StartError::Fault(fault)) => {
                return Ok(Self::only(Kind::Trap, format!("it trapped while taking over: {}", text::block(&fault.0))));
            }
            Err(error) => return Err(error),
        };
        notes::shorten_log(&mut findings.outcome, LOG_LINES);
        let Outcome { faults, watchdog_hits, ejected_at_ns, .. } = findings.outcome;
        if faults > 0 {
            let last = text::block(findings.outcome.last_fault.as_deref().unwrap_or_default());
            findings.add(Kind::Trap, format!("traps: expected 0, found {faults}; {last}"));
        }
        if watchdog_hits > 0 {
            let period = show_duration(subject.rules.max_hold / 2);
            let remedy = format!("let waiting work run, on a timer, within every {period}");
            findings.add(Kind::Watchdog, format!("watchdog hits: expected 0, found {watchdog_hits}; {remedy}"));
        }
        if let Some(at) = ejected_at_ns {
            let text = format!("ejected at {}, after which work ran unscheduled", show_duration(at));
            findings.add(Kind::Ejection, text);
        }
        Ok(findings)
    }

    pub fn only(kind: Kind, text: String) -> Self {
        Self { found: vec![Finding { kind, text }], ..Self::default() }
    }

    pub fn add(&mut self, kind: Kind, text: String) {
        self.found.push(Finding { kind, text });
    }

    pub fn add_stalls(&mut self, rules: &Rules) {
        let streams = self.outcome.streams.iter().enumerate();
        for (index, stream) in streams.filter(|(_, stream)| stream.longest_stall_ns > longest_stall(rules)) {
            let (name, time) = (text::line(&stream.name()), show_duration(stream.longest_stall_ns));
            let text = format!("starvation: `{name}` finished nothing for {time}");
            self.found.push(Finding { kind: Kind::Stall(index), text });
        }
    }

    pub fn failed(&self) -> bool {
        !self.found.is_empty()
    }

    /// `name` must be safe to print.
    pub fn print(&self, name: &str) -> std::io::Result<()> {
        let mut out = std::io::stdout();
        writeln!(out, "{}  {name}", if self.failed() { "FAIL" } else { "ok  " })?;
        let log = notes::log(&self.outcome, "see `cugate simulate --full-log`").into_iter().filter(|_| self.failed());
        let mut lines = self.found.iter().map(|finding| finding.text.clone()).chain(log);
        lines.try_for_each(|line| writeln!(out, "      {}", line.replace('\n', "\n      ")))
    }
}
