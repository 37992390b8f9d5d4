//! Warns of the job's processes that use CUDA without our library, because their launcher kept it from them.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cugate_core::text;

use super::say;

/// The pause between two searches grows with the job's age, from the one to the other.
const PAUSE: [Duration; 2] = [Duration::from_millis(10), Duration::from_secs(1)];
/// However many processes there are, the pause is this many times as long as the search.
const REST: u32 = 100;

fn children(process: &Path) -> Vec<PathBuf> {
    let threads = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().map(|pid| Path::new("/proc").join(pid)).collect()
}

/// Says whether the process is done with: it has the library, or has now been reported.
fn examine(process: &Path, program: &Path) -> bool {
    let maps = fs::read(process.join("maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let (joined, uses_cuda) = (maps.contains("/libcugate.so"), maps.contains("/libcuda.so"));
    if uses_cuda && !joined {
        let [name, pid] = [program, process].map(|path| text::path(path.file_name().unwrap_or_default()));
        say(format_args!(
            "{name} (process {pid}) uses CUDA outside the job, so it is neither scheduled nor capped; \
             have its launcher keep LD_PRELOAD"
        ));
    }
    joined || uses_cuda
}

/// Never returns.
pub fn watch() {
    let (began, mut settled) = (Instant::now(), HashSet::new());
    loop {
        let (searched, before) = (Instant::now(), std::mem::take(&mut settled));
        let mut left = children(Path::new("/proc/self"));
        while let Some(process) = left.pop() {
            left.extend(children(&process));
            let Ok(program) = fs::read_link(process.join("exe")) else { continue };
            let identity = (process, program);
            if before.contains(&identity) || examine(&identity.0, &identity.1) {
                settled.insert(identity);
            }
        }
        std::thread::sleep((began.elapsed() / 10).clamp(PAUSE[0], PAUSE[1]).max(searched.elapsed() * REST));
    }
}
