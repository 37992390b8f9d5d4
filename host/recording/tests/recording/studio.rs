//! A recording in a folder of its own, and a policy that remembers what it is told.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use cugate_core::*;
use cugate_recording::*;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

use crate::rig::random_policy;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn setup() -> Setup {
    Setup { settings: Pairs::new(), device: Device::default(), placement: Placement::Shared, max_hold: SECOND }
}

pub struct Studio {
    pub folder: TempDir,
    pub path: PathBuf,
    pub writer: Arc<Writer>,
    /// What the user has been told.
    pub told: Arc<Mutex<Vec<String>>>,
}

impl Studio {
    pub fn new(size: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (path, told) = (folder.path().join("test.rec"), Arc::<Mutex<Vec<String>>>::default());
        let limits = vec![("fuel".into(), "5000".into())];
        let about = About { release: "0.1.0".into(), command: "serve".into(), limits, size };
        let (reserved, lines) = (Order { path: path.clone(), about }.reserve(Keep::All).unwrap(), told.clone());
        let writer = Writer::start(reserved, move |line| lines.lock().unwrap().push(line)).unwrap();
        Self { folder, path, writer, told }
    }

    pub fn wrap(&self, policy: Box<dyn Policy>) -> Box<dyn Policy> {
        self.writer.recorder().wrap(policy)
    }

    pub fn started(&self, policy: Box<dyn Policy>) -> Box<dyn Policy> {
        let mut policy = self.wrap(policy);
        policy.start(0, &setup(), &mut Vec::new()).unwrap();
        policy
    }

    pub fn finish(&self) -> Recording {
        self.writer.finish().unwrap();
        Recording::open(&self.path).unwrap()
    }
}

pub fn played(recording: &Recording, part: &Part) -> Result<Vec<Step>, ReadError> {
    let mut steps = Vec::new();
    recording.play(part, |step| {
        steps.push(step);
        ControlFlow::Continue(())
    })?;
    Ok(steps)
}

pub fn parts(recording: &Recording) -> impl Iterator<Item = &Part> {
    recording.instances.iter().flat_map(|instance| &instance.parts)
}

pub fn all_played(recording: &Recording) -> Result<Vec<Step>, ReadError> {
    Ok(parts(recording).map(|part| played(recording, part)).collect::<Result<Vec<_>, _>>()?.concat())
}

pub fn contender(policy: Box<dyn Policy>) -> Contender {
    Contender { policy, settings: Pairs::new() }
}

/// The inputs of each instance, with their times.
pub type Heard = Arc<Mutex<Vec<Vec<(Nanos, Input)>>>>;

/// A random policy, which each start takes back to its seed. Its hash is that seed and its place in [`Heard`].
pub struct Listener {
    seed: u64,
    policy: Box<dyn Policy>,
    heard: Heard,
    place: usize,
    hash: String,
}

impl Listener {
    pub fn boxed(seed: u64, heard: &Heard) -> Box<dyn Policy> {
        Box::new(Self { seed, policy: random_policy(seed), heard: heard.clone(), place: 0, hash: String::new() })
    }

    /// The seed and the place of a recorded instance.
    pub fn of(head: &Head) -> (u64, usize) {
        let (seed, place) = head.sha256.split_once(' ').unwrap();
        (seed.parse().unwrap(), place.parse().unwrap())
    }

    fn hear(&self, now: Nanos, input: Input) {
        self.heard.lock().unwrap()[self.place].push((now, input));
    }
}

impl Policy for Listener {
    fn description(&self) -> &Description {
        self.policy.description()
    }

    fn sha256(&self) -> &str {
        &self.hash
    }

    fn start(&mut self, now: Nanos, _: &Setup, _: &mut Vec<Action>) -> Result<(), StartError> {
        let mut heard = self.heard.lock().unwrap();
        (self.policy, self.place) = (random_policy(self.seed), heard.len());
        self.hash = format!("{} {}", self.seed, self.place);
        heard.push(vec![(now, Input::Configure)]);
        Ok(())
    }

    fn call(&mut self, now: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Result<bool, Fault> {
        self.hear(now, hook.into());
        self.policy.call(now, hook, actions)
    }

    fn save(&mut self, now: Nanos) -> Result<Vec<u8>, Fault> {
        self.hear(now, Input::Save);
        Ok(self.seed.to_le_bytes().into())
    }
}
