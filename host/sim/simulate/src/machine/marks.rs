//! What an application tells the policy: hints, and the beginnings and ends of its requests.

use cugate_core::*;
use cugate_trace::Record;

use super::{Machine, id};
use crate::scenario::{Act, Cue, Marks, Program, When};

impl Machine<'_, '_> {
    /// A thread takes up a request that arrived `waited` ago. Gives its number.
    pub(super) fn mark_beginning(&mut self, process: usize, thread: usize, program: &Program, waited: Nanos) -> u64 {
        self.processes[process].requests += 1;
        let number = self.processes[process].requests;
        match program.marks {
            Marks::Nothing => {}
            Marks::Hints => {
                if let Some(deadline) = program.deadline {
                    self.hint(process, "deadline", &format!("{}ns", deadline.saturating_sub(waited)));
                }
                self.hint(process, "request", "begin");
            }
            Marks::Requests => {
                let (name, allowed) = (program.name.clone(), program.deadline);
                self.begin_request(process, Opening { number, thread: id(thread), name, waited, allowed });
            }
        }
        number
    }

    pub(super) fn mark_end(&mut self, process: usize, program: &Program, number: u64) {
        match program.marks {
            Marks::Nothing => {}
            Marks::Hints => self.hint(process, "request", "end"),
            Marks::Requests => self.end_request(process, number),
        }
    }

    /// Plays the thread's cues up to a step of its round. If one has yet to be due, gives the time at which it is.
    pub(super) fn play(&mut self, index: usize, step: usize) -> Option<Nanos> {
        loop {
            let (now, thread) = (self.now(), &mut self.threads[index]);
            let (program, process) = (thread.program, thread.process);
            let (Cue { before, when, act }, cycle) = program.script.cue(thread.played)?;
            if (cycle * program.rounds.len() as u64 + before.0 as u64, before.1) > (thread.rounds, step) {
                return None;
            }
            let start = thread.arriving.origin + cycle * program.script.span;
            let due = match *when {
                When::At(at) => start + at,
                When::After(delay) => thread.rested + delay,
            };
            if step == 0 && due > now {
                return Some(due);
            }
            thread.played += 1;
            let since = |offset: i64| (now as i64 - start as i64 - offset).max(0) as Nanos;
            match act {
                Act::Hint(key, value) => self.hint(process, key, value),
                Act::Begin(opening, arrival) => {
                    self.begin_request(
                        process,
                        Opening { thread: id(index), waited: since(*arrival), ..opening.clone() },
                    );
                }
                Act::End(number) => self.end_request(process, *number),
                Act::Count { arrival, deadline } => {
                    let late = deadline.is_some_and(|deadline| since(deadline) > 0);
                    self.tallies[thread.tally].served(since(*arrival), late);
                }
            }
        }
    }

    fn hint(&mut self, process: usize, key: &str, value: &str) {
        let (job, client, at) = (id(self.processes[process].job), id(process), self.now());
        self.record(|_| Record::Hint { client, at, key: key.into(), value: value.into(), from_operator: false });
        self.tell(Event::Hint { job, key: key.into(), value: value.into() });
    }

    fn begin_request(&mut self, process: usize, opening: Opening) {
        let (client, at) = (id(process), self.now());
        self.record(|_| Record::RequestBegan { client, at, opening: opening.clone() });
        self.tell(Event::RequestBegan(client, opening));
    }

    fn end_request(&mut self, process: usize, number: u64) {
        let (client, at) = (id(process), self.now());
        self.record(|_| Record::RequestEnded { client, at, number });
        self.tell(Event::RequestEnded(client, number));
    }
}
