//! What the tests share. Each makes a [`Machine`], builds commands from it, and starts them with
//! [`Start`]. tests/clients/README.md describes the workload client's scripts.

mod clients;
mod log;
mod process;

use std::ffi::OsStr;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub use clients::{compile, workload};
pub use log::{Operation, gpu_time, share};
pub use process::{Outcome, Process, Start};

pub const CUGATE: &str = env!("CARGO_BIN_EXE_cugate");

/// How long anything may take. Only a hang gets near it.
const PATIENCE: Duration = Duration::from_secs(120);

/// A path under the root of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Polls until `probe` gives something, and fails the test if it never does.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    poll(probe).unwrap_or_else(|| panic!("timed out waiting for {what}"))
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = probe();
        if found.is_some() || start.elapsed() > PATIENCE {
            return found;
        }
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

fn ask_for_path(arguments: &str) -> PathBuf {
    Machine::new().cugate(arguments).succeeds().stdout.trim_end().into()
}

/// libcugate.so.
pub fn library() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| ask_for_path("library"));
    &PATH
}

/// The folder of the simulated libcuda.so.1.
pub fn simulated_driver() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| ask_for_path("library --simulated-gpu"));
    &PATH
}

/// A working folder, a runtime folder and so a simulated GPU for one test. The cache is shared.
pub struct Machine {
    folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Machine {
    pub fn new() -> Self {
        Self { folder: tempfile::Builder::new().prefix("cugate-test-").tempdir().unwrap(), variables: Vec::new() }
    }

    /// For all of its commands.
    pub fn with_variable(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    pub fn with_own_cache(self) -> Self {
        let cache = self.path("cache");
        self.with_variable("CUGATE_CACHE", cache.to_str().unwrap())
    }

    /// A path in the working folder of its commands.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Any program, with this machine's variables in place of the user's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            let is_ours = ["CUGATE_", "CUDA_", "LD_PRELOAD", "COSIGN_"].iter().any(|prefix| upper.starts_with(prefix));
            if is_ours || upper.ends_with("_PROXY") {
                command.env_remove(name);
            }
        }
        command.current_dir(self.folder.path()).env("CUGATE_DIR", self.path("run"));
        command.env("CUGATE_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
        command.env("CUGATE_SIM_LOG", self.path("gpu.log"));
        command.env("DOCKER_CONFIG", self.path("docker")).env("CUGATE_REGISTRY_TIMEOUT", "2min");
        command.envs(self.variables.iter().cloned());
        command
    }

    /// `arguments` are split at spaces; add others with `.arg`.
    pub fn cugate(&self, arguments: &str) -> Command {
        let mut command = self.command(CUGATE);
        command.args(arguments.split_whitespace());
        command
    }

    /// `cugate run --simulated-gpu FLAGS --`, to which the caller adds a program.
    pub fn runner(&self, flags: &str) -> Command {
        self.cugate(&format!("run --simulated-gpu {flags} --"))
    }

    /// The workload client under `cugate run`.
    pub fn run(&self, flags: &str, script: &str) -> Command {
        let mut command = self.runner(flags);
        command.arg(workload()).arg(script);
        command
    }

    /// The workload client on the simulated GPU, without cugate.
    pub fn native(&self, script: &str) -> Command {
        let mut command = self.command(workload());
        command.arg(script).env("LD_LIBRARY_PATH", simulated_driver());
        command
    }

    /// Starts `cugate serve`, and waits until it answers.
    pub fn serve(&self, flags: &str) -> Process {
        let mut arbiter = self.cugate(&format!("serve {flags}")).start();
        let pid = Value::from(arbiter.pid().as_raw_pid());
        arbiter.wait_until("the arbiter to answer", |_| self.status().is_some_and(|status| status["pid"] == pid));
        arbiter
    }

    /// `cugate status --json`, or `None` if that fails.
    pub fn status(&self) -> Option<Value> {
        let outcome = self.cugate("status --json").finish();
        outcome.status.success().then(|| serde_json::from_str(&outcome.stdout).unwrap())
    }

    /// `cugate report --json`.
    pub fn report(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.cugate(&format!("report --json {arguments}")).succeeds().stdout).unwrap()
    }

    /// Waits until the job of this name, on some GPU, meets the condition, and returns its status.
    #[track_caller]
    pub fn wait_for_job(&self, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let mut last = None;
        let job = poll(|| {
            last = self.status();
            let jobs = last.as_ref()?["gpus"].as_array()?.iter().filter_map(|gpu| gpu["jobs"].as_array());
            jobs.flatten().find(|job| job["name"] == name && condition(job)).cloned()
        });
        job.unwrap_or_else(|| {
            panic!("timed out waiting for job {name}; the last status was {:#}", last.unwrap_or_default())
        })
    }

    /// The process that listens in this machine's runtime folder, even if it is stopped.
    pub fn arbiter(&self) -> Option<Pid> {
        let socket = UnixStream::connect(self.path("run/arbiter.sock")).ok()?;
        Some(rustix::net::sockopt::socket_peercred(&socket).ok()?.pid)
    }

    /// A JSON file in the working folder, such as a summary.
    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// What has run on the simulated GPU so far, by starting time.
    pub fn operations(&self) -> Vec<Operation> {
        log::read(&self.path("gpu.log"))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if let Some(arbiter) = self.arbiter().filter(|&pid| pid != rustix::process::getpid()) {
            _ = kill_process(arbiter, Signal::KILL);
        }
    }
}
