//! One policy's time in charge of one GPU, as the owner of its life cycle sees it.

use std::ops::{AddAssign, Sub};

use serde::{Deserialize, Serialize};

use crate::policy::Policy;
use crate::types::*;

/// The owner's number for one policy with its settings, for as long as that is in charge.
pub type TermId = u64;

pub struct Appointment {
    pub term: TermId,
    pub policy: Box<dyn Policy>,
    pub settings: Pairs,
}

/// Counts of a policy's mistakes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub faults: u64,
    pub watchdog_hits: u64,
    pub ignored_actions: u64,
}

impl Health {
    pub fn is_clean(&self) -> bool {
        self.faults == 0 && self.watchdog_hits == 0
    }
}

impl AddAssign for Health {
    fn add_assign(&mut self, more: Self) {
        self.faults += more.faults;
        self.watchdog_hits += more.watchdog_hits;
        self.ignored_actions += more.ignored_actions;
    }
}

impl Sub for Health {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            faults: self.faults - earlier.faults,
            watchdog_hits: self.watchdog_hits - earlier.watchdog_hits,
            ignored_actions: self.ignored_actions - earlier.ignored_actions,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Faults,
    Watchdog,
    /// It did not start on some GPU.
    Start,
    /// A new arbiter could not take it up. The next one tries again.
    Load,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Faults => "faults",
            Self::Watchdog => "watchdog",
            Self::Start => "start",
            Self::Load => "load",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ejection {
    pub reason: Reason,
    pub cause: String,
}

/// What has become of a term since the last such account.
#[derive(Clone, Debug, PartialEq)]
pub struct Tenure {
    pub term: TermId,
    pub health: Health,
    /// It has had a fault or a watchdog hit in the last minute.
    pub troubled: bool,
    /// Some work has finished under it.
    pub worked: bool,
    pub ejection: Option<Ejection>,
}

/// What a job has had under one policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stint {
    pub job: JobId,
    pub name: String,
    pub gpu_share: f64,
    pub launch_rate: f64,
    /// Waits a second.
    pub wait_rate: f64,
    pub wait_p50_ns: Nanos,
    pub wait_p99_ns: Nanos,
}
