//! Builds the C programs of tests/clients.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Start, repository, simulated_driver};

/// Runs `cc ARGUMENTS` in a folder under tests/clients, with shell patterns expanded and the
/// simulated driver on the library path. Returns the path of the result, which is called `name`.
pub fn compile(name: &str, folder: &str, arguments: &str) -> PathBuf {
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("clients");
    std::fs::create_dir_all(&built).unwrap();
    // Another test may be running the one that is there.
    let scratch = tempfile::tempdir_in(&built).unwrap();
    let script = format!(r#"cc -O1 -Wall -Wextra -pthread -o "$0" -L"$1" {arguments} -ldl"#);
    let mut command = Command::new("sh");
    command.args(["-c", &script]).arg(scratch.path().join(name)).arg(simulated_driver());
    command.current_dir(repository("tests/clients").join(folder)).succeeds();
    std::fs::rename(scratch.path().join(name), built.join(name)).unwrap();
    built.join(name)
}

pub fn workload() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| compile("workload", "workload", "*.c -l:libcuda.so.1"));
    &PATH
}
