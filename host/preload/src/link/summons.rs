//! Starts an arbiter for a job that has no `cugate run` to keep one alive.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use cugate_ipc::variables::*;
use cugate_wasm::child::Command;

use crate::process::inherited::variable;
use crate::process::state::Process;

const PATIENCE: Duration = Duration::from_secs(120);

/// Says whether one now listens. A process that is a job by itself starts none, unless it is `replacing` one.
pub fn start_arbiter(process: &Process, replacing: bool) -> bool {
    let settings = &process.settings;
    if (settings.job.address.is_none() && !replacing) || process.ledger.has_runner() {
        return false;
    }
    let is_sound = |name: &&str| settings.ignored.iter().all(|(ignored, _)| ignored != name);
    let ours = [DIR, CACHE, MAX_HOLD, MIN_PROGRESS, REFUSE_ALLOCATIONS, SWAP_SPACE, POLICY_LIMITS]
        .into_iter()
        .filter(is_sound);
    let entry = |name: &str| CString::new([name.as_bytes(), b"=", variable(name)?.as_bytes()].concat()).ok();
    let Some(program) = settings.loader.compilers.iter().rfind(|path| path.exists()) else { return false };
    let words = [program.as_os_str(), OsStr::new("repair"), OsStr::new("arbiter")];
    let command = Command {
        arguments: words.into_iter().filter_map(|word| CString::new(word.as_bytes()).ok()).collect(),
        environment: ours.chain(["HOME", "XDG_CACHE_HOME"]).filter_map(entry).collect(),
        output: c"/dev/null".into(),
        memory: u64::MAX,
        timeout: PATIENCE,
    };
    command.run().is_ok_and(|status| status.is_some_and(|status| status.success()))
}
