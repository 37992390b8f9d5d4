//! Plays one part of a recording to one or two policies, and compares what they decide.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use cugate_core::*;

use crate::effects::{Decided, Standing};
use crate::input::{Head, Input, Outcome, Step};
use crate::read::{Part, ReadError, Recording};

/// How many inputs are shown for a parting or a fault, with the one at which it came.
const CONTEXT: usize = 6;

pub struct Contender {
    pub policy: Box<dyn Policy>,
    /// These go before the recorded ones. It must declare each.
    pub settings: Pairs,
}

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error(transparent)]
    Read(#[from] ReadError),
    /// With the contender's index.
    #[error("{1}")]
    Settings(usize, String),
}

/// The first decision that differs.
#[derive(Debug)]
pub struct Parting {
    /// It came at the last of these.
    pub steps: Vec<Step>,
    /// Of the two contenders, or of the recording and the one contender.
    pub decisions: [Decided; 2],
}

#[derive(Debug)]
pub struct Failure {
    /// It came at the last of these.
    pub steps: Vec<Step>,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Replayed {
    /// The times of the first and the last input.
    pub span: Option<(Nanos, Nanos)>,
    /// Whether there were two sides to compare.
    pub compared: bool,
    pub parting: Option<Parting>,
    pub recorded_fault: Option<Failure>,
    /// For each contender.
    pub faults: Vec<Option<Failure>>,
}

struct Player<'a> {
    policy: &'a mut dyn Policy,
    setup: Setup,
    /// Saved state passes only between policies of one name.
    inherits: bool,
    standing: Standing,
    actions: Vec<Action>,
}

impl<'a> Player<'a> {
    fn new(Contender { policy, settings }: &'a mut Contender, head: &Head) -> Result<Self, StartError> {
        let description = policy.description();
        let is_declared = |(key, _): &&(String, String)| description.settings.iter().any(|it| it.key == *key);
        let given: Pairs = head.setup.settings.iter().filter(is_declared).chain(&*settings).cloned().collect();
        let setup = Setup { settings: description.resolve(&given)?, ..head.setup.clone() };
        let inherits = description.name == head.policy;
        Ok(Self { policy: policy.as_mut(), setup, inherits, standing: Standing::default(), actions: Vec::new() })
    }

    /// An error is any outcome but a return.
    fn play(&mut self, Step { at, input, recorded }: &Step) -> Result<Decided, Outcome> {
        if !recorded.as_ref().is_some_and(|(_, answer)| answer.piled) {
            self.actions.clear();
        }
        let earlier = self.actions.len();
        let outcome = match input.hook() {
            Some(Hook::Timer(token)) if !self.standing.has_timer(token) => return Ok(Decided::default()),
            Some(Hook::Restore { .. }) if !self.inherits => return Ok(Decided::default()),
            Some(hook) => Outcome::of_call(&self.policy.call(*at, hook, &mut self.actions)),
            None if *input == Input::Save => Outcome::of_call(&self.policy.save(*at).map(|_| true)),
            None => Outcome::of_start(&self.policy.start(*at, &self.setup, &mut self.actions)),
        };
        let Outcome::Returned(answer) = outcome else { return Err(outcome) };
        Ok(self.standing.follow(*at, input, answer, &self.actions[earlier..]))
    }
}

/// Two contenders are compared with each other, and one with the recording if the part is exact. Each gets all the
/// inputs unless it faults, whatever it decides.
pub fn replay(
    recording: &Recording,
    head: &Head,
    part: &Part,
    contenders: &mut [Contender],
) -> Result<Replayed, ReplayError> {
    let mut players = Vec::new();
    for (index, contender) in contenders.iter_mut().enumerate() {
        let refusal = |error: StartError| ReplayError::Settings(index, error.to_string());
        players.push(Some(Player::new(contender, head).map_err(refusal)?));
    }
    let mut original = (players.len() == 1 && part.is_exact()).then(Standing::default);
    let (compared, faults) = (original.is_some() || players.len() == 2, players.iter().map(|_| None).collect());
    let mut replayed = Replayed { compared, faults, ..Replayed::default() };
    let (mut recent, mut decisions, mut refusal) = (VecDeque::new(), Vec::new(), None);
    recording.play(part, |step| {
        replayed.span = Some((replayed.span.map_or(step.at, |(first, _)| first), step.at));
        if recent.len() == CONTEXT {
            recent.pop_front();
        }
        recent.push_back(step);
        let (step, steps) = (&recent[recent.len() - 1], || Vec::from(recent.clone()));
        let answer = step.recorded.as_ref().map(|(_, answer)| answer);
        decisions.clear();
        match answer.map(|answer| (&answer.outcome, &answer.actions)) {
            Some((Outcome::Returned(answer), actions)) => {
                decisions.extend(original.as_mut().map(|it| it.follow(step.at, &step.input, *answer, actions)));
            }
            Some((Outcome::Faulted(message), _)) => {
                replayed.recorded_fault = Some(Failure { steps: steps(), message: message.clone() });
            }
            _ => {}
        }
        for (index, seat) in players.iter_mut().enumerate() {
            match seat.as_mut().map(|player| player.play(step)) {
                Some(Ok(decided)) => decisions.push(decided),
                Some(Err(Outcome::Faulted(message))) => {
                    (*seat, replayed.faults[index]) = (None, Some(Failure { steps: steps(), message }));
                }
                // Settings that were rejected when they were recorded may well be so again.
                Some(Err(Outcome::Rejected(why)))
                    if !matches!(answer.map(|it| &it.outcome), Some(Outcome::Rejected(_))) =>
                {
                    refusal = Some(ReplayError::Settings(index, why));
                    return ControlFlow::Break(());
                }
                _ => {}
            }
        }
        if let ([one, other], None) = (&decisions[..], &replayed.parting)
            && one != other
        {
            replayed.parting = Some(Parting { steps: steps(), decisions: [one.clone(), other.clone()] });
        }
        ControlFlow::Continue(())
    })?;
    refusal.map_or(Ok(replayed), Err)
}
