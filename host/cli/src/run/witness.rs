//! Tells a signal sent to `cugate run` alone from one sent to the whole job, which the program has had
//! already. A second copy could cut short its handler for the first.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use cugate_ipc::variables;

use crate::signals::Blocked;

/// How long the witness waits for its copy, since a service manager signals a job's processes one after another.
const GRACE: Duration = Duration::from_millis(10);

/// A process in our group that does nothing but receive signals. It ends when we do.
pub struct Witness(UnixStream);

impl Witness {
    /// Call with the signals blocked. The process is not named `cugate`, so that `pkill cugate` misses it.
    pub fn start() -> io::Result<Self> {
        let (ours, its) = UnixStream::pair()?;
        ours.set_read_timeout(Some(Duration::from_secs(1)))?;
        let its = OwnedFd::from(its);
        let mut command = Command::new("/proc/self/exe");
        command.arg0("signal").arg("witness").env_clear().env(variables::JOB, "").current_dir("/");
        command.stdin(its.try_clone()?).stdout(its).stderr(Stdio::null()).spawn()?;
        Ok(Self(ours))
    }

    pub fn also_had(&mut self, signal: i32) -> bool {
        let mut answer = [0; 2];
        let mut ask = || -> io::Result<()> {
            self.0.write_all(&[signal as u8])?;
            // An answer that came too late for an earlier question is passed over.
            while answer[0] != signal as u8 {
                self.0.read_exact(&mut answer)?;
            }
            Ok(())
        };
        ask().is_ok() && answer[1] == 1
    }
}

/// The witness itself.
pub fn serve() -> anyhow::Result<ExitCode> {
    for signal in io::stdin().lock().bytes() {
        let signal = signal?;
        io::stdout().write_all(&[signal, Blocked::new([signal.into()]).comes_within(GRACE).into()])?;
        io::stdout().flush()?;
    }
    Ok(ExitCode::SUCCESS)
}
