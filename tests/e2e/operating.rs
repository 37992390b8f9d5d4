//! `status`, `top`, metrics, `doctor`, `completions` and `demo`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::FromRawFd;
use std::os::unix::fs::PermissionsExt;
use std::ptr::{null, null_mut};

use rustix::process::Signal;

use crate::harness::*;

const NAME: &str = "the \"big\" \\ one";

/// A job that has done 10 launches, holds 64 MiB, has been refused once, and waits for a line.
fn start_job(machine: &Machine) -> Process {
    let mut command = machine.cugate("run --simulated-gpu --priority 7 --memory 1GiB --name");
    let script = "gpu 0 stream 1 try [allocate plain 2048] allocate plain 64 repeat 10 [spin 100] sync await-line";
    let job = command.args([NAME, "--"]).arg(workload()).arg(script).start();
    machine.wait_for_job(NAME, |job| job["usage"]["launches"] == 10 && job["usage"]["memory_bytes"] == 64 << 20);
    job
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

#[test]
fn status_shows_the_policy_and_each_job_and_client() {
    let machine = Machine::new();
    let none = machine.cugate("status").finish();
    assert!(!none.status.success() && none.stdout.is_empty());
    assert_has(&none.stderr, &["no arbiter is running", "cugate serve"]);

    let _arbiter = machine.serve("--policy fair");
    assert_has(&machine.cugate("status").succeeds().stdout, &["policy fair", "no job has used a GPU yet"]);
    let job = start_job(&machine);
    let status = machine.status().unwrap();
    let (gpu, shown) = (&status["gpus"][0], machine.cugate("status").succeeds().stdout);
    assert_has(&shown, &[&gpu["policy"]["sha256"].as_str().unwrap()[..12], gpu["device"]["uuid"].as_str().unwrap()]);
    let row = |part| shown.lines().find(|line| line.contains(part)).unwrap_or_else(|| panic!("{shown}"));
    assert_has(row(NAME), &[" 7 ", "64.0 MiB", "1.0 GiB"]);
    assert_has(row("└ workload"), &[&gpu["jobs"][0]["clients"][0]["pid"].to_string()]);
    job.succeeds();
}

/// The two ends of a new terminal.
fn terminal(columns: u16) -> (File, File) {
    let (mut ours, mut theirs) = (0, 0);
    let size = libc::winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the pointers are to locals, and the two descriptors are new.
    unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), &size), 0);
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    }
}

#[test]
fn top_waits_for_an_arbiter_shows_its_jobs_and_quits_even_if_it_is_stopped() {
    let machine = Machine::new();
    assert_has(&machine.cugate("top").finish().stderr, &["needs a terminal", "cugate status"]);

    let (mut screen, theirs) = terminal(120);
    rustix::io::ioctl_fionbio(&screen, true).unwrap();
    let mut command = machine.command("setsid");
    command.args(["--ctty", CUGATE, "top", "--interval=50ms"]);
    let mut top = command.stdin(theirs.try_clone().unwrap()).stdout(theirs).spawn().unwrap();
    let mut drawn = Vec::new();
    let mut wait_for_text = |mut screen: &File, text: &str| {
        wait_until(text, || {
            _ = screen.read_to_end(&mut drawn);
            String::from_utf8_lossy(&drawn).contains(text)
        });
    };
    wait_for_text(&screen, "running");
    let arbiter = machine.serve("");
    let _job = start_job(&machine);
    for text in ["\"big\"", "REFUSED", "1.0"] {
        wait_for_text(&screen, text);
    }
    let _evicted = machine.run("--swappable --name out", "gpu 0 allocate plain 8 await-line").start();
    machine.wait_for_job("out", |job| job["swap"]["on_card_bytes"] == 8 << 20);
    machine.cugate("evict out").succeeds();
    for text in ["evicted", "moves"] {
        wait_for_text(&screen, text);
    }

    arbiter.signal(Signal::STOP);
    screen.write_all(b"q").unwrap();
    let leave_alternate_screen = "\x1b[?1049l";
    wait_for_text(&screen, leave_alternate_screen);
    assert!(top.wait().unwrap().success());
}

pub fn metrics_address(arbiter: &mut Process) -> String {
    arbiter.wait_for_stderr("/metrics");
    arbiter.stderr().split_once("http://").unwrap().1.split_once('/').unwrap().0.into()
}

pub fn get(address: &str, path: &str) -> String {
    let (mut connection, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(connection, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    connection.read_to_string(&mut answer).unwrap();
    answer
}

/// Starts an arbiter and a job, and gives the answers to a request for each path.
fn scrape<const N: usize>(machine: &Machine, paths: [&str; N]) -> [String; N] {
    let mut arbiter = machine.serve("--metrics 127.0.0.1:0");
    let address = &metrics_address(&mut arbiter);
    let _job = start_job(machine);

    let taken = Machine::new().cugate("serve --metrics").arg(address).finish();
    assert!(!taken.status.success());
    assert_has(&taken.stderr, &[address, "another address"]);

    paths.map(|path| get(address, path))
}

#[test]
fn metrics_follow_the_jobs() {
    let [metrics, other] = scrape(&Machine::new(), ["/metrics", "/"]);
    assert_has(&other, &["404", "/metrics"]);
    assert_has(&metrics, &["200 OK", "version=0.0.4", "policy=\"priority\""]);
    let memory = [("memory_bytes", 64 << 20), ("memory_cap_bytes", 1 << 30), ("memory_refusals_total", 1)];
    for (name, value) in [("launches_total", 10), ("priority", 7), ("memory_strict", 0)].into_iter().chain(memory) {
        let line = metrics.lines().find(|line| line.starts_with(&format!("cugate_job_{name}{{"))).unwrap();
        assert!(line.ends_with(&format!(r#"job_name="the \"big\" \\ one"}} {value}"#)), "{line}");
    }
}

#[test]
#[ignore = "needs promtool, which .ci/install-toolchains installs"]
fn promtool_accepts_the_metrics() {
    let machine = Machine::new();
    let [answer] = scrape(&machine, ["/metrics"]);
    assert_has(&answer, &["cugate_job_gpu_seconds_total"]);
    fs::write(machine.path("metrics"), answer.split_once("\r\n\r\n").unwrap().1).unwrap();
    machine.command("sh").args(["-c", "promtool check metrics < metrics"]).succeeds();
}

#[test]
fn doctor_launches_through_the_library_and_a_missing_toolchain_is_only_a_note() {
    let machine = Machine::new();
    let report = machine.cugate("doctor").env("LD_LIBRARY_PATH", simulated_driver()).env("PATH", "").succeeds().stdout;
    assert_has(&report, &["ok    driver", "ok    GPUs", "12 kernels ran", "none is running", "pip install"]);
    assert!(!report.contains("FAIL") && !report.contains('\x1b'), "{report}");
    assert_eq!(machine.operations().iter().filter(|operation| operation.kind == "kernel").count(), 12);
}

#[test]
fn doctor_gives_a_remedy_for_each_failure() {
    let machine = Machine::new();
    let arbiter = machine.serve("");
    arbiter.signal(Signal::STOP);
    fs::create_dir(machine.path("open")).unwrap();
    fs::set_permissions(machine.path("open"), PermissionsExt::from_mode(0o777)).unwrap();
    let mut doctor = machine.cugate("doctor");
    doctor.env("LD_LIBRARY_PATH", simulated_driver()).env("CUDA_VISIBLE_DEVICES", "").env("CUGATE_CACHE", "open");
    let outcome = doctor.finish();
    assert_eq!(outcome.status.code(), Some(1));
    for (subject, remedy) in [("GPUs", "CUDA_VISIBLE_DEVICES"), ("cache", "chmod"), ("arbiter", "continue it")] {
        let line = outcome.stdout.lines().find(|line| line.starts_with(&format!("FAIL  {subject}")));
        assert!(line.is_some_and(|line| line.contains(remedy)), "{subject}: {}", outcome.stdout);
    }
}

#[test]
fn bash_completes_subcommands_but_not_hidden_ones() {
    let machine = Machine::new();
    fs::write(machine.path("script"), machine.cugate("completions bash").succeeds().stdout).unwrap();
    let complete =
        r#"source ./script; COMP_WORDS=(cugate de); COMP_CWORD=1; _cugate cugate de cugate; echo "${COMPREPLY[@]}""#;
    assert_eq!(machine.command("bash").args(["-c", complete]).succeeds().stdout, "demo\n");
    for shell in ["zsh", "fish"] {
        assert_has(&machine.cugate("completions").arg(shell).succeeds().stdout, &["doctor", "max-hold"]);
    }
}

#[test]
fn the_demo_runs_both_placements_and_says_that_it_is_simulated() {
    let machine = Machine::new();
    // The user's own settings and arbiter have no part in it.
    let shown = machine.cugate("demo --simulated-gpu --requests 5").env("CUGATE_PRIORITY", "3").succeeds().stdout;
    assert!(machine.arbiter().is_none());
    assert_has(&shown, &["GPU: simulated", "Two threads", "Two processes"]);
    assert_eq!(shown.matches("under priority").count(), 2, "{shown}");
    let mut processes: Vec<_> = machine.operations().iter().map(|operation| operation.pid).collect();
    processes.sort();
    processes.dedup();
    assert_eq!(processes.len(), 3);
}
