//! A loaded policy, as the scheduler sees it.

use std::fmt;
use std::sync::Arc;

use cugate_core::{Action, Description, Fault, Hook, Nanos, Policy, Setup, StartError, text};
use wasmtime::component::Component;

use crate::exports::Linked;
use crate::instance::Instance;
use crate::stack::Stack;
use crate::{Inspection, Limits, LoadError, link};

/// What all copies of a policy share.
struct Program {
    linked: Linked,
    description: Description,
    inspection: Inspection,
    sha256: String,
    limits: Limits,
}

pub struct WasmPolicy {
    program: Arc<Program>,
    /// The instance that answered `describe`. The first `start` uses it, so a swap need not instantiate.
    spare: Option<Instance>,
    running: Option<Instance>,
}

impl WasmPolicy {
    pub(crate) fn new(component: &Component, sha256: String, limits: &Limits) -> Result<Self, LoadError> {
        let (linked, inspection) = link::link(component)?;
        let (instance, description) = Instance::new(&linked, limits)?;
        let program = Program { linked, description, inspection, sha256, limits: limits.clone() };
        Ok(Self { program: Arc::new(program), spare: Some(instance), running: None })
    }

    /// The same code, not yet started and with no state in common.
    pub fn duplicate(&self) -> Self {
        Self { program: self.program.clone(), spare: None, running: None }
    }

    /// Moves this policy out for a scheduler, with its spare instance, and leaves a duplicate in its place.
    pub fn take(&mut self) -> Box<Self> {
        let duplicate = self.duplicate();
        Box::new(std::mem::replace(self, duplicate))
    }

    pub fn inspect(&self) -> &Inspection {
        &self.program.inspection
    }

    fn instantiate(&self) -> Result<Instance, Fault> {
        let create = || Ok(Instance::new(&self.program.linked, &self.program.limits));
        match Stack::new(0).and_then(|mut stack| stack.run(create)).map_err(LoadError::sandbox).flatten() {
            Ok((instance, _)) => Ok(instance),
            Err(LoadError::Start(fault)) => Err(fault),
            Err(error) => Err(Fault(error.to_string())),
        }
    }

    /// Drops the instance if `call` faults.
    #[inline]
    fn with_running<T>(&mut self, call: impl FnOnce(&mut Instance) -> Result<T, Fault>) -> Result<T, Fault> {
        let instance = self.running.as_mut().ok_or_else(|| Fault("it is not running".into()))?;
        call(instance).inspect_err(|_| self.running = None)
    }
}

impl Policy for WasmPolicy {
    fn description(&self) -> &Description {
        &self.program.description
    }

    fn sha256(&self) -> &str {
        &self.program.sha256
    }

    fn start(&mut self, now: Nanos, setup: &Setup, actions: &mut Vec<Action>) -> Result<(), StartError> {
        self.running = None;
        let mut instance = self.spare.take().map_or_else(|| self.instantiate(), Ok)?;
        let verdict = instance.configure(now, setup, actions)?;
        verdict.map_err(|reason| StartError::Rejected(text::block(text::clip(&reason, 2048))))?;
        self.running = Some(instance);
        Ok(())
    }

    fn call(&mut self, now: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Result<bool, Fault> {
        self.with_running(|instance| instance.call(now, hook, actions))
    }

    fn save(&mut self, now: Nanos) -> Result<Vec<u8>, Fault> {
        self.with_running(|instance| instance.save(now))
    }
}

impl fmt::Debug for WasmPolicy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("WasmPolicy").field("name", &self.description().name).field("sha256", &self.sha256()).finish()
    }
}
