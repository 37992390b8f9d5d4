//! An engine for each GPU, and the steward that keeps one policy on them all.

use std::collections::BTreeMap;

use cugate_core::tenure::Stint;
use cugate_core::{Attributes, Device, JobId, Nanos, Placement, Rules, Scheduler};
use cugate_engine::{Engine, tell_whereabouts};
use cugate_lifecycle::{Fleet, Steward};
use cugate_recording::Recorder;

/// Clients say which GPU they use, so the number of instances needs a bound.
const MAX_GPUS: usize = 64;

pub struct Gpus {
    /// By UUID.
    pub engines: BTreeMap<String, Engine>,
    pub steward: Steward,
    pub rules: Rules,
    pub recorder: Option<Recorder>,
    traced: bool,
}

impl Gpus {
    pub fn new(steward: Steward, rules: Rules, traced: bool) -> Self {
        Self { engines: BTreeMap::new(), steward, rules, recorder: None, traced }
    }

    /// The bundled name, the file or the reference of the policy.
    pub fn source(&self) -> &str {
        self.steward.history().current().map_or("", |term| &term.source)
    }

    pub fn with_steward<T>(&mut self, now: Nanos, step: impl FnOnce(&mut Steward, &mut Fleet) -> T) -> T {
        step(&mut self.steward, &mut Fleet { now, engines: self.engines.values_mut().collect() })
    }

    /// Each GPU's figures, with its UUID.
    pub fn stints(&self, of: impl Fn(&Scheduler) -> Vec<Stint>) -> Vec<(String, Stint)> {
        let each = self.engines.iter().map(|(gpu, engine)| (gpu, of(engine.scheduler())));
        each.flat_map(|(gpu, stints)| stints.into_iter().map(|stint| (gpu.clone(), stint))).collect()
    }

    /// Call when a job has come to a GPU or left one.
    pub fn tell_whereabouts(&mut self, now: Nanos, job: JobId) {
        tell_whereabouts(now, job, self.engines.values_mut());
    }

    /// The engine of this GPU, which is started if the GPU is new.
    pub fn engine_for(&mut self, now: Nanos, mut device: Device) -> Result<&mut Engine, String> {
        if device.uuid.len().max(device.name.len()) > Attributes::MAX_TEXT {
            return Err("the GPU's name is too long".into());
        }
        let uuid = device.uuid.clone();
        if !self.engines.contains_key(&uuid) {
            if self.engines.len() >= MAX_GPUS {
                self.engines.retain(|_, engine| !engine.is_empty());
            }
            if self.engines.len() >= MAX_GPUS {
                return Err(format!("the arbiter has its limit of {MAX_GPUS} GPUs"));
            }
            // Policies divide by these.
            device.multiprocessors = device.multiprocessors.max(1);
            device.threads_per_multiprocessor = device.threads_per_multiprocessor.max(1);
            let mut engine = Engine::new(device, Placement::Shared, self.rules, self.traced);
            engine.recorder = self.recorder.clone();
            let attached = self.with_steward(now, |steward, fleet| steward.attach(fleet, &mut engine));
            attached.map_err(|error| error.to_string())?;
            self.engines.insert(uuid.clone(), engine);
        }
        Ok(self.engines.get_mut(&uuid).expect("it is there by now"))
    }
}
