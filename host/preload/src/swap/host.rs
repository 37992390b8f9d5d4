//! How much host memory this process may pin. Pinned memory cannot be paged out, so too much ends in the OOM killer.

use std::fs;
use std::path::Path;

use cugate_core::residency::Obstacle;

/// A sixteenth of a limit is left alone, up to this.
const MOST_MARGIN: u64 = 1 << 30;

/// The files of a memory controller.
struct Layout {
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// In `memory.stat`: what of the usage can be dropped.
    caches: [&'static str; 2],
}

const UNIFIED: Layout = Layout {
    mount: "sys/fs/cgroup",
    limit: "memory.max",
    usage: "memory.current",
    caches: ["active_file", "inactive_file"],
};
const LEGACY: Layout = Layout {
    mount: "sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    caches: ["total_active_file", "total_inactive_file"],
};

pub fn check(needed: u64) -> Result<(), Obstacle> {
    check_under(Path::new("/"), needed)
}

fn check_under(root: &Path, needed: u64) -> Result<(), Obstacle> {
    let short = |spare: Option<u64>| spare.filter(|spare| *spare < needed);
    short(machine(root)).map_or(Ok(()), |spare| Err(Obstacle::HostMemory { needed, spare }))?;
    short(cgroups(root)).map_or(Ok(()), |spare| Err(Obstacle::Cgroup { needed, spare }))
}

fn field(text: &str, key: &str) -> Option<u64> {
    text.lines()
        .map(str::split_whitespace)
        .find_map(|mut words| (words.next()? == key).then(|| words.next()?.parse().ok())?)
}

fn spare(limit: u64, available: u64) -> u64 {
    available.saturating_sub((limit / 16).min(MOST_MARGIN))
}

fn machine(root: &Path) -> Option<u64> {
    let text = fs::read_to_string(root.join("proc/meminfo")).ok()?;
    Some(spare(field(&text, "MemTotal:")? << 10, field(&text, "MemAvailable:")? << 10))
}

/// The least that any of the process's groups, or a group above one, leaves.
fn cgroups(root: &Path) -> Option<u64> {
    let least = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let is_legacy = controllers.split(',').any(|name| name == "memory");
        let layout = if is_legacy { &LEGACY } else { controllers.is_empty().then_some(&UNIFIED)? };
        let groups = Path::new(path.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| group_spare(&root.join(layout.mount).join(group), layout)).min()
    };
    fs::read_to_string(root.join("proc/self/cgroup")).ok()?.lines().filter_map(least).min()
}

fn group_spare(folder: &Path, layout: &Layout) -> Option<u64> {
    let read = |name| fs::read_to_string(folder.join(name)).ok();
    let (limit, usage): (u64, u64) =
        (read(layout.limit)?.trim().parse().ok()?, read(layout.usage)?.trim().parse().ok()?);
    let statistics = read("memory.stat").unwrap_or_default();
    let caches = layout.caches.iter().filter_map(|key| field(&statistics, key)).sum();
    Some(spare(limit, limit.saturating_sub(usage.saturating_sub(caches))))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    fn tree(files: &[(&str, String)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let memory = ("proc/meminfo", "MemTotal: 67108864 kB\nMemFree: 4 kB\nMemAvailable: 33554432 kB\n".into());
        for (path, text) in files.iter().chain([&memory]) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn the_machine_keeps_a_margin() {
        let root = tree(&[]);
        assert_eq!(check_under(root.path(), 31 * GIB), Ok(()));
        assert_eq!(check_under(root.path(), 32 * GIB), Err(Obstacle::HostMemory { needed: 32 * GIB, spare: 31 * GIB }));
    }

    #[test]
    fn the_tightest_group_above_counts_and_its_file_cache_does_not() {
        let root = tree(&[
            ("proc/self/cgroup", "0::/pod/job\n".into()),
            ("sys/fs/cgroup/pod/job/memory.max", "max\n".into()),
            ("sys/fs/cgroup/pod/job/memory.current", "5\n".into()),
            ("sys/fs/cgroup/pod/memory.max", format!("{}\n", 16 * GIB)),
            ("sys/fs/cgroup/pod/memory.current", format!("{}\n", 14 * GIB)),
            ("sys/fs/cgroup/pod/memory.stat", format!("anon 9\nactive_file {GIB}\ninactive_file {}\n", 2 * GIB)),
        ]);
        assert_eq!(check_under(root.path(), 4 * GIB), Ok(()));
        assert_eq!(check_under(root.path(), 5 * GIB), Err(Obstacle::Cgroup { needed: 5 * GIB, spare: 4 * GIB }));
    }

    #[test]
    fn a_container_finds_its_legacy_group_at_the_top_of_the_mount() {
        let root = tree(&[
            ("proc/self/cgroup", "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n".into()),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", format!("{}\n", 16 * GIB)),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", format!("{}\n", 12 * GIB)),
        ]);
        assert_eq!(check_under(root.path(), 4 * GIB), Err(Obstacle::Cgroup { needed: 4 * GIB, spare: 3 * GIB }));
    }
}
