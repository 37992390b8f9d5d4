//! `CUGATE_SIM_LOG`: a line for each operation that ran, as ground truth for tests.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write as _;
use std::path::PathBuf;

use cugate_quiet::{say, without_signals};
use cugate_sim_gpu::{Finished, Nanos, Op};

use crate::command::Command;

const VERSION: u32 = 1;

pub struct Log {
    path: PathBuf,
    pid: u32,
    lines: String,
    has_failed: bool,
}

impl Log {
    pub fn from_environment() -> Option<Self> {
        let path = std::path::absolute(std::env::var_os("CUGATE_SIM_LOG")?).ok()?;
        Some(Self { path, pid: std::process::id(), lines: String::new(), has_failed: false })
    }

    pub fn add(&mut self, gpu: usize, stream: u64, command: &Command, submitted: Nanos, finished: &Finished) {
        let (pid, Command { kind, argument, .. }, Finished { start, end, .. }) = (self.pid, command, finished);
        let busy = if let Op::Run { duration, .. } = command.op { duration } else { 0 };
        let name = command.name.as_deref().unwrap_or("").escape_debug();
        _ = writeln!(
            self.lines,
            "{VERSION}\t{pid}\t{gpu}\t{stream}\t{kind}\t{submitted}\t{start}\t{end}\t{busy}\t{argument}\t{name}"
        );
    }

    /// The file is opened each time, because the application may close any descriptor.
    pub fn flush(&mut self) {
        if self.lines.is_empty() {
            return;
        }
        let file = File::options().append(true).create(true).open(&self.path);
        if let Err(error) = file.and_then(|mut file| without_signals(|| file.write_all(self.lines.as_bytes())))
            && !std::mem::replace(&mut self.has_failed, true)
        {
            say(format_args!("cannot write CUGATE_SIM_LOG {:?}: {error}; name a writable file", self.path));
        }
        self.lines.clear();
    }
}
