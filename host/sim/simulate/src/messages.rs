//! What a run has to say, within a bound.

use std::fmt::Display;

use cugate_core::{Nanos, Notice, units};

use crate::outcome::Outcome;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Log,
    Incident,
    /// There is at most one for each instance of the policy, so all are kept.
    Ejection,
}

#[derive(Default)]
pub struct Messages {
    kept: Vec<(Nanos, Kind, String)>,
    /// How many of each kind have come.
    counts: [usize; 3],
    ejected_at: Option<Nanos>,
}

impl Messages {
    /// `place` comes before the text.
    pub fn notice(&mut self, at: Nanos, place: &str, notice: &Notice) {
        let text = format_args!("{place}{notice}");
        match notice {
            Notice::Installed { .. } => {}
            Notice::Log(_) => self.add(at, Kind::Log, text),
            Notice::Ejected { .. } => self.add(at, Kind::Ejection, text),
            Notice::Faulted(_) | Notice::Exempted { .. } | Notice::NotEvicted { .. } => self.incident(at, text),
        }
    }

    /// The text must be safe for a terminal.
    pub fn incident(&mut self, at: Nanos, text: impl Display) {
        self.add(at, Kind::Incident, text);
    }

    fn add(&mut self, at: Nanos, kind: Kind, text: impl Display) {
        self.counts[kind as usize] += 1;
        if kind == Kind::Ejection {
            self.ejected_at.get_or_insert(at);
        } else if self.counts[kind as usize] > Outcome::MOST_MESSAGES {
            return;
        }
        self.kept.push((at, kind, text.to_string()));
    }

    pub fn put_in(mut self, outcome: &mut Outcome) {
        self.kept.sort_by_key(|(at, ..)| *at);
        outcome.messages_left_out = (self.counts.iter().sum::<usize>() - self.kept.len()) as u64;
        (outcome.ejected, outcome.ejected_at_ns) = (self.ejected_at.is_some(), self.ejected_at);
        outcome.ejections = self.counts[Kind::Ejection as usize] as u64;
        for (at, kind, text) in self.kept {
            let message = format!("at {}, {text}", units::show_duration(at));
            if kind != Kind::Log {
                outcome.incidents.push(message.clone());
            }
            outcome.messages.push(message);
        }
    }
}
