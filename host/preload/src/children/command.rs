//! Commands for `system` and `popen`, whose shell gets this process's own environment.

use std::ffi::{CStr, CString};

use super::environment::{self, Damaged, Program};

fn quoted(text: &[u8]) -> Vec<u8> {
    let parts: Vec<_> = text.split(|byte| *byte == b'\'').collect();
    [b"'", &parts.join(&br"'\''"[..])[..], b"'"].concat()
}

/// One that runs the command in a shell with the job's environment, if ours lacks some of that.
pub fn mended(command: &CStr) -> Option<CString> {
    // SAFETY: the call that we stand in for reads the environment too.
    let damaged = unsafe { Damaged::find(environment::own(), Program::At(c"/bin/sh")) }?;
    let variables = damaged.variables().map(|entry| entry.to_bytes().to_vec());
    let entries = variables.chain(damaged.mended_lists().map(|pieces| pieces.flatten().copied().collect()));
    let mut words = vec![b"export".to_vec()];
    words.extend(entries.map(|entry| quoted(&entry)));
    words.extend([b"; exec /bin/sh -c".to_vec(), quoted(command.to_bytes()), b"sh".to_vec()]);
    CString::new(words.join(&b' ')).ok()
}
