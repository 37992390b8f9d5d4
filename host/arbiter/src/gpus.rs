//! An engine for each GPU, all running the same policy.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use cugate_core::{Attributes, Device, Nanos, Pairs, Placement, Policy, Rules, StartError};
use cugate_engine::Engine;
use cugate_ipc::now;

/// Clients say which GPU they use, so the number of instances needs a bound.
const MAX_GPUS: usize = 64;

/// Makes a copy of one policy, not yet started, each time that it is called.
pub type Copies = Box<dyn FnMut() -> Box<dyn Policy> + Send>;

pub struct Gpus {
    /// By UUID.
    pub engines: BTreeMap<String, Engine>,
    policy: Copies,
    settings: Pairs,
    rules: Rules,
    traced: bool,
}

impl Gpus {
    pub fn new(mut policy: Copies, settings: Pairs, rules: Rules, traced: bool) -> Result<Self, StartError> {
        cugate_engine::trial(policy(), &settings, Placement::Shared, rules)?;
        Ok(Self { engines: BTreeMap::new(), policy, settings, rules, traced })
    }

    pub fn settings(&self) -> &Pairs {
        &self.settings
    }

    /// If any GPU refuses the policy, all keep the old one.
    pub fn swap(&mut self, mut policy: Copies, settings: Pairs) -> Result<(), StartError> {
        if self.engines.is_empty() {
            cugate_engine::trial(policy(), &settings, Placement::Shared, self.rules)?;
        }
        let mut swapped = Vec::<&mut Engine>::new();
        for engine in self.engines.values_mut() {
            if let Err(error) = engine.install(now(), policy(), &settings) {
                swapped.into_iter().for_each(|engine| drop(engine.install(now(), (self.policy)(), &self.settings)));
                return Err(error);
            }
            swapped.push(engine);
        }
        (self.policy, self.settings) = (policy, settings);
        Ok(())
    }

    /// The engine of this GPU, which is started if the GPU is new.
    pub fn engine_for(&mut self, now: Nanos, mut device: Device) -> Result<&mut Engine, String> {
        if device.uuid.len().max(device.name.len()) > Attributes::MAX_TEXT {
            return Err("the GPU's name is too long".into());
        }
        if !self.engines.contains_key(&device.uuid) && self.engines.len() >= MAX_GPUS {
            self.engines.retain(|_, engine| !engine.is_empty());
            if self.engines.len() >= MAX_GPUS {
                return Err(format!("the arbiter has its limit of {MAX_GPUS} GPUs"));
            }
        }
        let vacant = match self.engines.entry(device.uuid.clone()) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        // Policies divide by these.
        device.multiprocessors = device.multiprocessors.max(1);
        device.threads_per_multiprocessor = device.threads_per_multiprocessor.max(1);
        let mut engine = Engine::new(device, Placement::Shared, self.rules, self.traced);
        engine.install(now, (self.policy)(), &self.settings).map_err(|error| error.to_string())?;
        Ok(vacant.insert(engine))
    }
}
