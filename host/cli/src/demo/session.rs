//! Runs the demo's CUDA program under this same binary, apart from any arbiter or job of the user's.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use cugate_ipc::variables;
use tempfile::TempDir;

pub struct Session {
    folder: TempDir,
    simulated: bool,
}

impl Session {
    pub fn new(simulated: bool) -> Result<Self> {
        Ok(Self { folder: tempfile::Builder::new().prefix("cugate-demo.").tempdir()?, simulated })
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// This binary, with a runtime folder of its own and none of the user's settings for jobs and policies.
    pub fn cugate(&self) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        for (name, _) in std::env::vars_os() {
            let setting = name.as_encoded_bytes().strip_prefix(variables::PREFIX);
            if setting.is_some_and(|setting| setting != b"CACHE" && !setting.starts_with(b"SIM_")) {
                command.env_remove(name);
            }
        }
        command.env(variables::DIR, self.file("run"));
        Ok(command)
    }

    /// Starts the program with these options of `cugate run`.
    pub fn start(&self, options: &[&dyn AsRef<Path>]) -> Result<Program> {
        let mut command = self.cugate()?;
        command.arg("run").args(options.iter().map(|option| option.as_ref()));
        command.args(self.simulated.then_some("--simulated-gpu"));
        command.arg("--").arg(std::env::current_exe()?).arg("demo-program");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let messages = BufReader::new(child.stderr.take().expect("it is piped")).lines();
        Ok(Program { child, answers, messages })
    }
}

/// See [`super::program`] for what it understands. It ends with its input, so it never outlives us.
pub struct Program {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
    messages: Lines<BufReader<ChildStderr>>,
}

impl Program {
    pub fn ask(&mut self, word: &str) -> Result<u64> {
        let sent = writeln!(self.child.stdin.as_ref().expect("it is piped"), "{word}");
        match sent.ok().and_then(|()| self.answers.next()) {
            Some(answer) => Ok(answer?.parse()?),
            None => bail!("the CUDA program ended early: {}", self.last_words()),
        }
    }

    /// The library's next message.
    pub fn message(&mut self) -> Result<String> {
        Ok(self.messages.next().context("the CUDA program ended early")??)
    }

    pub fn finish(mut self) -> Result<()> {
        let words = self.last_words();
        let status = self.child.wait()?;
        ensure!(status.success(), "the CUDA program failed ({status}): {words}");
        Ok(())
    }

    fn last_words(&mut self) -> String {
        self.child.stdin = None;
        let lines: Vec<_> = self.messages.by_ref().map_while(Result::ok).collect();
        lines.iter().map(|line| line.trim_start_matches("cugate: ")).collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // `wait` closes the program's input, which ends it. It must have ended before the session's folder is removed.
        let _ = self.child.wait();
    }
}
