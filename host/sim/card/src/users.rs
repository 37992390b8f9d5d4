//! A file in which each process says how much of a GPU's memory it uses. A lock on its row shows that it lives.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use memmap2::{Advice, MmapOptions, MmapRaw};

const ROWS: usize = 1024;
/// The process's id and PID namespace, and its [`Use`].
type Words = [u64; 4];

#[derive(Clone, Copy, Default)]
pub struct Use {
    pub bytes: u64,
    /// The part that NVML puts down to the process. Nothing while it has no context.
    pub listed: Option<u64>,
}

fn path(gpu: usize) -> Option<PathBuf> {
    Some(crate::folder()?.join(format!("simulated-memory-{gpu}.v1")))
}

fn namespace() -> u64 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino())
}

/// Gives the kind of lock that is then on the row.
fn lock(file: &File, command: i32, row: usize) -> Option<i32> {
    let (l_type, l_whence) = (libc::F_WRLCK as i16, libc::SEEK_SET as i16);
    let mut lock = libc::flock { l_type, l_whence, l_start: row as i64, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and both commands take a pointer to a `flock`.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } == 0).then_some(lock.l_type.into())
}

/// This process's. The mapping keeps its lock.
pub struct Row(MmapRaw, usize);

impl Row {
    pub fn take(gpu: usize) -> Option<Self> {
        let path = path(gpu)?;
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent()?).ok()?;
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path).ok()?;
        // The folder's permissions decide who shares the GPU. If another user made the file, this is done already.
        _ = file.set_permissions(Permissions::from_mode(0o666));
        cugate_quiet::without_signals(|| file.set_len((ROWS * size_of::<Words>()) as u64)).ok()?;
        let index = (0..ROWS).find(|&row| lock(&file, libc::F_OFD_SETLK, row).is_some())?;
        let row = Self(MmapOptions::new().map_raw(&file).ok()?, index);
        row.0.advise(Advice::DontFork).ok()?;
        row.publish(Use::default());
        row.store(0, [std::process::id().into(), namespace()]);
        Some(row)
    }

    pub fn publish(&self, used: Use) {
        self.store(2, [used.bytes, used.listed.map_or(0, |bytes| bytes + 1)]);
    }

    /// What all other processes use, and what those that have ended last used. It needs no system call.
    pub fn others_at_most(&self) -> u64 {
        let others = self.rows().iter().enumerate().filter(|(row, _)| *row != self.1);
        others.fold(0, |sum, (_, [_, _, bytes, _])| sum.saturating_add(bytes.load(SeqCst)))
    }

    fn rows(&self) -> &[[AtomicU64; 4]; ROWS] {
        // SAFETY: the mapping is this large, and any bytes are valid for atomics.
        unsafe { &*self.0.as_ptr().cast() }
    }

    fn store(&self, at: usize, values: [u64; 2]) {
        self.rows()[self.1][at..].iter().zip(values).for_each(|(word, value)| word.store(value, SeqCst));
    }
}

/// What the living processes use together.
pub fn total(gpu: usize) -> u64 {
    all(gpu).iter().fold(0, |sum, (_, used)| sum.saturating_add(used.bytes))
}

/// Each living process, with its id if it is in the caller's PID namespace.
pub fn all(gpu: usize) -> Vec<(Option<u32>, Use)> {
    let (Some(Ok(file)), mut bytes) = (path(gpu).map(File::open), vec![0; ROWS * size_of::<Words>()]) else {
        return Vec::new();
    };
    _ = file.read_at(&mut bytes, 0);
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
    let lives =
        |(row, [pid, ..]): &(usize, &Words)| *pid != 0 && lock(&file, libc::F_OFD_GETLK, *row) == Some(libc::F_WRLCK);
    let describe = |(_, &[pid, its_namespace, bytes, listed]): (usize, &Words)| {
        ((its_namespace == namespace()).then_some(pid as u32), Use { bytes, listed: listed.checked_sub(1) })
    };
    words.as_chunks().0.iter().enumerate().filter(lives).map(describe).collect()
}
