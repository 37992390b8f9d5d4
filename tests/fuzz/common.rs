//! An engine with one client, under a policy that keeps changing its mind.

use std::fs::File;
use std::sync::Arc;

use cugate_core::*;
use cugate_engine::Engine;
use cugate_ipc::page::SharedPage;

pub const CLIENT: ClientId = 1;

#[derive(Default)]
struct Restless {
    description: Description,
    calls: usize,
}

impl Policy for Restless {
    fn description(&self) -> &Description {
        &self.description
    }

    fn sha256(&self) -> &str {
        "restless"
    }

    fn start(&mut self, _: Nanos, _: &Setup, _: &mut Vec<Action>) -> Result<(), StartError> {
        Ok(())
    }

    fn call(&mut self, _: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Result<bool, Fault> {
        self.calls += 1;
        let mode = [Mode::Ask, Mode::Closed, Mode::Ask, Mode::Gated, Mode::Ask][self.calls % 5];
        actions.push(match hook {
            Hook::QueueWaits { queue, .. } => Action::SetQueueMode(queue, Some(mode)),
            _ => Action::SetJobMode(1, mode),
        });
        Ok(self.calls.is_multiple_of(3))
    }

    fn save(&mut self, _: Nanos) -> Result<Vec<u8>, Fault> {
        Ok(Vec::new())
    }
}

/// The file is the client's side of its page.
pub fn engine() -> (Engine, Arc<SharedPage>, File) {
    let rules = Rules { max_hold: 10 * MILLISECOND, refuse_allocations: true, ..Rules::default() };
    let mut engine = Engine::new(Device::default(), Placement::Shared, rules, true);
    let appointment = tenure::Appointment { term: 1, policy: Box::<Restless>::default(), settings: Vec::new() };
    let candidate = engine.prepare(0, appointment).unwrap();
    engine.conclude(0, Some(candidate));
    let (page, file) = SharedPage::create("fuzz").unwrap();
    let (page, job) = (Arc::new(page), Job { id: 1, ..Job::default() });
    engine.join(0, job, Client { id: CLIENT, job: 1, name: String::new(), pid: 0, mps: false }, page.clone(), true);
    (engine, page, file)
}
