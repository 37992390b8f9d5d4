//! Child processes that cannot outlive their test or hang it.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};

use super::poll;

pub trait Start {
    /// Starts it in a process group of its own, with its input open and its output kept.
    fn start(&mut self) -> Process;

    /// Runs it to its end, with no input.
    #[track_caller]
    fn finish(&mut self) -> Outcome {
        self.start().finish()
    }

    /// The same, and it must exit with status 0.
    #[track_caller]
    fn succeeds(&mut self) -> Outcome {
        self.start().succeeds()
    }
}

impl Start for Command {
    fn start(&mut self) -> Process {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.stdin(Stdio::piped()).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let words: Vec<_> = std::iter::once(self.get_program()).chain(self.get_args()).collect();
        let name = format!("{words:?}");
        let prepare = || {
            // A test run in the background, or under nohup, inherits these as ignored.
            for signal in [libc::SIGINT, libc::SIGHUP] {
                // SAFETY: the default disposition is no handler.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            // For a test run that is itself killed. The signal comes when the starting thread ends.
            Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)
        };
        // SAFETY: the closure makes only system calls.
        unsafe { self.pre_exec(prepare) };
        let child = self.process_group(0).spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Process { name, child, stdout, stderr, reaped: false }
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The number after `label` on each line of output that starts with it, as in `launches 10`.
    pub fn numbers(&self, label: &str) -> Vec<u64> {
        numbers(&self.stdout, label)
    }
}

fn numbers(text: &str, label: &str) -> Vec<u64> {
    text.lines().filter_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok()).collect()
}

/// Dropping it kills its process group.
pub struct Process {
    name: String,
    child: Child,
    stdout: File,
    stderr: File,
    reaped: bool,
}

fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Process {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// As [`Outcome::numbers`], so far.
    pub fn numbers(&self, label: &str) -> Vec<u64> {
        numbers(&self.stdout(), label)
    }

    /// It is not reaped, so its id and its group's stay ours.
    pub fn has_exited(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(self.pid()), options).unwrap().is_some()
    }

    /// Ends the workload's `await-line` or `until-line`.
    pub fn send_line(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Signals its children too, as a terminal does.
    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(self.pid(), signal).unwrap();
    }

    /// Fails the test, showing the output, if the process exits first or the wait is too long.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        let met = poll(|| {
            let exited = self.has_exited();
            if condition(self) { Some(true) } else { exited.then_some(false) }
        });
        let how = if met.is_some() { "exited" } else { "timed out" };
        let (name, stdout, stderr) = (&self.name, self.stdout(), self.stderr());
        assert!(met == Some(true), "{name} {how} while we waited for {what}\n--- stdout\n{stdout}--- stderr\n{stderr}");
    }

    #[track_caller]
    pub fn wait_for_stdout(&mut self, text: &str) {
        self.wait_until(&format!("`{text}`"), |process| process.stdout().contains(text));
    }

    #[track_caller]
    pub fn wait_for_stderr(&mut self, text: &str) {
        self.wait_until(&format!("`{text}`"), |process| process.stderr().contains(text));
    }

    /// Waits for the workload's `pid` command, and returns what it printed.
    #[track_caller]
    pub fn workload_pid(&mut self) -> Pid {
        self.wait_for_stdout("pid ");
        Pid::from_raw(self.numbers("pid")[0] as i32).unwrap()
    }

    /// Closes its input and waits for it to exit.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.child.stdin = None;
        self.wait_until("its exit", Self::has_exited);
        Outcome { status: self.reap(), stdout: self.stdout(), stderr: self.stderr() }
    }

    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        let name = self.name.clone();
        let outcome = self.finish();
        let Outcome { status, stdout, stderr } = &outcome;
        assert!(status.success(), "{name} ended with {status}\n--- stdout\n{stdout}--- stderr\n{stderr}");
        outcome
    }

    fn reap(&mut self) -> ExitStatus {
        if !std::mem::replace(&mut self.reaped, true) {
            _ = kill_process_group(self.pid(), Signal::KILL);
        }
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.reap();
    }
}
