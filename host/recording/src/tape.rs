//! A policy whose every call is noted after it returns. The policy itself is called no differently.

use std::time::{Duration, SystemTime};

use cugate_core::*;

use crate::briefing::Briefing;
use crate::codec::Encoder;
use crate::frame::StretchId;
use crate::input::{Answer, Head, Input, Outcome};
use crate::recorder::Recorder;

/// The record of one instance.
struct Tape {
    head: Head,
    briefing: Briefing,
    inputs: u64,
    stretch: StretchId,
    encoder: Encoder,
    /// The stretch's length so far, and that at which it ends.
    offset: u64,
    end: u64,
    /// The recorder's, when the stretch began.
    breaks: u64,
    last_time: Nanos,
}

impl Tape {
    fn new(head: Head, stretch: StretchId) -> Self {
        let (briefing, encoder) = Default::default();
        Self { head, briefing, inputs: 0, stretch, encoder, offset: 0, end: 0, breaks: 0, last_time: 0 }
    }

    #[cold]
    fn begin_stretch(&mut self, recorder: &Recorder) {
        (self.stretch.before, self.encoder, self.offset, self.last_time) = (self.inputs, Encoder::default(), 0, 0);
        let (to, briefing) = (&mut self.encoder, self.briefing.inputs());
        to.put(&(&self.head, briefing.len()));
        briefing.iter().for_each(|input| to.put_input(input));
        // A large live state must not fill the file with briefings.
        (self.end, self.breaks) = (recorder.stretch.max(4 * to.bytes.len() as u64), recorder.breaks());
    }

    #[inline]
    fn note(&mut self, recorder: &Recorder, now: Nanos, input: Input, answer: &Answer) {
        while recorder.is_patient && recorder.is_full() {
            std::thread::sleep(Duration::from_millis(1));
        }
        let faulted = matches!(answer.outcome, Outcome::Faulted(_));
        if recorder.is_full() && !faulted {
            recorder.drop_inputs(1);
            self.end = 0;
        } else {
            // A fault has a stretch of its own, so that it depends on no block before it.
            if faulted || self.offset >= self.end || self.breaks != recorder.breaks() {
                self.begin_stretch(recorder);
            }
            let to = &mut self.encoder;
            to.put(&now.wrapping_sub(std::mem::replace(&mut self.last_time, now)));
            to.put_input(&input);
            to.put(answer);
            recorder.add_step(self.stretch, self.offset, &to.bytes, faulted);
            self.offset += to.bytes.len() as u64;
            to.bytes.clear();
        }
        self.inputs += 1;
        self.briefing.follow(input, answer);
    }
}

pub struct Recorded {
    policy: Box<dyn Policy>,
    recorder: Recorder,
    /// Present from a start until a fault.
    tape: Option<Tape>,
}

impl Recorded {
    pub fn new(policy: Box<dyn Policy>, recorder: Recorder) -> Self {
        Self { policy, recorder, tape: None }
    }

    #[inline]
    fn note(&mut self, now: Nanos, input: Input, answer: Answer) {
        let Some(tape) = &mut self.tape else { return };
        tape.note(&self.recorder, now, input, &answer);
        if !matches!(answer.outcome, Outcome::Returned(_)) {
            self.tape = None;
        }
    }
}

impl Policy for Recorded {
    fn description(&self) -> &Description {
        self.policy.description()
    }

    fn sha256(&self) -> &str {
        self.policy.sha256()
    }

    fn start(&mut self, now: Nanos, setup: &Setup, actions: &mut Vec<Action>) -> Result<(), StartError> {
        let earlier = actions.len();
        let result = self.policy.start(now, setup, actions);
        let (policy, sha256) = (self.description().name.clone(), self.sha256().into());
        let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let head = Head { policy, sha256, date, setup: setup.clone() };
        self.tape = Some(Tape::new(head, self.recorder.first_stretch()));
        self.note(now, Input::Configure, Answer::new(Outcome::of_start(&result), actions, earlier));
        result
    }

    fn call(&mut self, now: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Result<bool, Fault> {
        let earlier = actions.len();
        let result = self.policy.call(now, hook, actions);
        self.note(now, hook.into(), Answer::new(Outcome::of_call(&result), actions, earlier));
        result
    }

    fn save(&mut self, now: Nanos) -> Result<Vec<u8>, Fault> {
        let result = self.policy.save(now);
        let outcome = Outcome::of_call(&result.as_ref().map(|_| true).map_err(Fault::clone));
        self.note(now, Input::Save, Answer::new(outcome, &[], 0));
        result
    }
}
