//! Processes that a launcher has cut off from their job: helping them back, and naming those that stay out.

use std::collections::{BTreeMap, HashSet};
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use cugate_core::text;
use cugate_ipc::ledger::Ledger;
use cugate_ipc::message::JobClaim;
use cugate_ipc::variables::{JOB, JOB_FILE, PREFIX};
use cugate_quiet::say;
use rustix::fs::{MemfdFlags, memfd_create};

/// The pause between two searches grows with the job's age, from the one to the other.
const PAUSE: [Duration; 2] = [Duration::from_millis(10), Duration::from_secs(1)];
/// However many processes there are, the pause is this many times as long as the search.
const REST: u32 = 100;

fn children(process: &Path) -> Vec<PathBuf> {
    let threads = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().map(|pid| Path::new("/proc").join(pid)).collect()
}

fn read(process: &Path, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(process.join(file)).unwrap_or_default()).into()
}

/// The device and inode of the ledger that is mapped.
fn ledger(maps: &str) -> Option<Vec<&str>> {
    maps.lines().find(|line| line.contains(Ledger::NAME)).map(|line| line.split_whitespace().skip(3).take(2).collect())
}

/// Says whether the process is done with: it is in its place, or has now been reported.
fn examine(process: &Path, program: &Path, job: &JobClaim) -> bool {
    let maps = read(process, "maps");
    let problem = if !maps.contains("/libcugate.so") {
        maps.contains("/libcuda.so").then_some(
            "uses CUDA outside the job, so it is neither scheduled nor capped; have its launcher keep LD_PRELOAD",
        )
    } else if job.cap.size.is_none() {
        return true;
    } else if let Some(its) = ledger(&maps) {
        let is_ours = || read(process, "environ").split('\0').any(|entry| entry == format!("{JOB}={}", job.key));
        if ledger(&read(Path::new("/proc/self"), "maps")) == Some(its) || !is_ours() {
            return true;
        }
        Some("cannot reach the job's accounts, so it has a memory cap of its own; give it the job's user and /dev/shm")
    } else {
        None
    };
    let [name, pid] = [program, process].map(|path| text::path(path.file_name().unwrap_or_default()));
    problem.map(|problem| say(format_args!("{name} (process {pid}) {problem}"))).is_some()
}

/// Keeps the job's variables where a process that has lost them looks, for as long as the file is open.
pub fn post_variables(command: &Command) -> io::Result<File> {
    let mut all: BTreeMap<_, _> = env::vars_os().map(|(name, value)| (name, Some(value))).collect();
    all.extend(command.get_envs().map(|(name, value)| (name.into(), value.map(OsString::from))));
    let mut file = File::from(memfd_create(JOB_FILE, MemfdFlags::CLOEXEC)?);
    let ours = all.iter().filter(|(name, _)| name.as_bytes().starts_with(PREFIX));
    for (name, value) in ours.filter_map(|(name, value)| Some((name, value.as_ref()?))) {
        file.write_all(&[name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat())?;
    }
    Ok(file)
}

/// Never returns.
pub fn watch(job: &JobClaim) {
    let (began, mut settled) = (Instant::now(), HashSet::new());
    loop {
        let (searched, before) = (Instant::now(), std::mem::take(&mut settled));
        let mut left = children(Path::new("/proc/self"));
        while let Some(process) = left.pop() {
            left.extend(children(&process));
            let Ok(program) = fs::read_link(process.join("exe")) else { continue };
            let identity = (process, program);
            if before.contains(&identity) || examine(&identity.0, &identity.1, job) {
                settled.insert(identity);
            }
        }
        std::thread::sleep((began.elapsed() / 10).clamp(PAUSE[0], PAUSE[1]).max(searched.elapsed() * REST));
    }
}
