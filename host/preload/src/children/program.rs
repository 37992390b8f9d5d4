//! Whether a program could load this library. The loader of one for musl, or for 32 bits, would fail or complain.

use std::ffi::{CStr, c_int};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Access, Mode, OFlags, access, open};
use rustix::io::pread;

const MUSL_LOADER: &[u8] = b"ld-musl-x86_64.so.1";
/// As the kernel has it.
const NESTED_SCRIPTS: usize = 4;

pub enum Program<'a> {
    At(&'a CStr),
    /// Looked for in `PATH`, unless it has a slash.
    Named(&'a CStr),
    Open(c_int),
}

/// Nothing if the path is too long for us, or is not executable.
fn open_program(pieces: &[&[u8]]) -> Option<OwnedFd> {
    let mut path = [0; 1024];
    path.iter_mut().zip(pieces.iter().copied().flatten()).for_each(|(to, byte)| *to = *byte);
    let path = CStr::from_bytes_until_nul(&path).ok()?;
    access(path, Access::EXEC_OK).ok()?;
    open(path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY, Mode::empty()).ok()
}

fn search(name: &[u8]) -> Option<OwnedFd> {
    // SAFETY: the call that we stand in for reads it too.
    let folders = unsafe { libc::getenv(c"PATH".as_ptr()).as_ref().map(|folders| CStr::from_ptr(folders)) };
    let mut folders = folders.unwrap_or(c"/bin:/usr/bin").to_bytes().split(|byte| *byte == b':');
    folders.find_map(|folder| open_program(&[if folder.is_empty() { b"." } else { folder }, b"/", name]))
}

fn number<const N: usize>(bytes: &[u8], at: usize) -> u64 {
    bytes[at..at + N].iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// Nothing if we cannot tell. A static program takes no harm, and may pass the library on.
fn is_foreign(file: BorrowedFd<'_>, depth: usize) -> Option<bool> {
    const ELF_64: &[u8] = b"\x7fELF\x02";
    const X86_64: u64 = 62;
    const INTERPRETER: u64 = 3;
    let read = |at| {
        let mut bytes = [0; 256];
        pread(file, &mut bytes, at).ok().map(|_| bytes)
    };
    let head = read(0)?;
    if let Some(line) = head.strip_prefix(b"#!").filter(|_| depth < NESTED_SCRIPTS) {
        let interpreter = line.trim_ascii_start().split(|byte| byte.is_ascii_whitespace() || *byte == 0).next()?;
        return is_foreign(open_program(&[interpreter])?.as_fd(), depth + 1);
    } else if !head.starts_with(ELF_64) || number::<2>(&head, 18) != X86_64 {
        return Some(head.starts_with(&ELF_64[..4]));
    }
    let (table, size, count) = (number::<8>(&head, 32), number::<2>(&head, 54), number::<2>(&head, 56));
    let mut segments = (0..count).map_while(|index| read(table.wrapping_add(index * size)));
    let loader = read(number::<8>(&segments.find(|segment| number::<4>(segment, 0) == INTERPRETER)?, 8))?;
    Some(CStr::from_bytes_until_nul(&loader).ok()?.to_bytes().ends_with(MUSL_LOADER))
}

impl Program<'_> {
    #[inline(never)]
    pub(super) fn can_preload(&self) -> bool {
        let file = match *self {
            Self::Named(name) if !name.to_bytes().contains(&b'/') => search(name.to_bytes()),
            Self::At(path) | Self::Named(path) => open_program(&[path.to_bytes()]),
            Self::Open(file) => {
                // SAFETY: it is only read, which fails if it is not open.
                return file < 0 || is_foreign(unsafe { BorrowedFd::borrow_raw(file) }, 0) != Some(true);
            }
        };
        file.and_then(|file| is_foreign(file.as_fd(), 0)) != Some(true)
    }
}
