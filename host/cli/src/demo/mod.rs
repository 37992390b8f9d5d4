//! `cugate demo`: a server and a batch job share the GPU, before and after a swap to the `priority` policy.

pub mod cuda;
pub mod program;
pub mod session;

use std::fs;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cugate_core::units::show_duration;
use cugate_core::{Nanos, text};
use cugate_wasm::BUNDLED;

use self::program::{BATCH_KERNEL_TIME, REQUEST_KERNEL_TIME, REQUEST_KERNELS, REQUEST_STEPS};
use self::session::{Program, Session};

const WARM_UP: usize = 10;
/// The pause after a request is spread over this range, so that it never falls in step with the batch.
const PAUSE_MICROS: std::ops::Range<u64> = 4_000..10_000;

/// See a policy cut a server's latency, first among threads and then among processes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate demo")]
pub struct Args {
    /// Use the simulated GPU even if there is a real one
    #[arg(long)]
    simulated_gpu: bool,
    /// The requests in each measurement
    #[arg(long, default_value_t = 150, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    requests: u32,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let real = (!args.simulated_gpu).then(|| cuda::Driver::load()?.devices());
    match &real {
        Some(Ok(names)) => println!("GPU: {}", text::line(&names[0])),
        Some(Err(why)) => println!("GPU: simulated, as there is no real one ({why}). Every figure is simulated."),
        None => println!("GPU: simulated. Every figure is simulated."),
    }
    println!(
        "A server answers each request with {REQUEST_KERNELS} kernels of {}, in {REQUEST_STEPS} steps. \
         A batch job fills the GPU with kernels of {}.",
        show_duration(REQUEST_KERNEL_TIME),
        show_duration(BATCH_KERNEL_TIME),
    );
    let session = Session::new(!matches!(real, Some(Ok(_))))?;
    let remedy = "the demo failed; `cugate doctor` checks the driver, and --simulated-gpu does without it";
    threads(&session, args.requests).and_then(|()| processes(&session, args.requests)).context(remedy)?;
    Ok(ExitCode::SUCCESS)
}

fn threads(session: &Session, requests: u32) -> Result<()> {
    println!("\nTwo threads of one process. The policy's file is replaced while they run.");
    let file = session.file("policy.wasm");
    let save = |policy| {
        let (_, component) = BUNDLED.iter().find(|(name, _)| *name == policy).expect("it is bundled");
        fs::write(session.file(policy), component).and_then(|()| fs::rename(session.file(policy), &file))
    };
    save("passthrough")?;
    let mut process = [session.start(&[&"--policy", &file])?];
    compare(&mut process, requests, |process| {
        save("priority")?;
        let message = process.message()?;
        ensure!(message.contains("policy priority is active"), "the swap failed: {message}");
        Ok(())
    })?;
    process.into_iter().try_for_each(Program::finish)
}

fn processes(session: &Session, requests: u32) -> Result<()> {
    println!("\nTwo processes. `cugate policy use` swaps the arbiter's policy while they run.");
    let use_policy = |name| {
        let output = session.cugate()?.args(["policy", "use", name]).output()?;
        ensure!(output.status.success(), "the swap failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    };
    let mut processes = [session.start(&[&"--priority", &"10"])?, session.start(&[])?];
    // An answer shows that the arbiter has started.
    processes[0].ask("request")?;
    use_policy("passthrough")?;
    compare(&mut processes, requests, |_| use_policy("priority"))?;
    processes.into_iter().try_for_each(Program::finish)
}

/// The first program is the server, and the last runs the batch.
fn compare(programs: &mut [Program], requests: u32, swap: impl FnOnce(&mut Program) -> Result<()>) -> Result<()> {
    println!("  {:<26}{:>12}{:>12}{:>17}", "", "latency p50", "p99", "batch kernels/s");
    measure("server alone", programs, requests)?;
    programs[programs.len() - 1].ask("batch")?;
    let before = measure("with batch, unscheduled", programs, requests)?;
    swap(&mut programs[0])?;
    let after = measure("with batch, under priority", programs, requests)?;
    println!("  The median latency changed by {:+.0}%.", (after as f64 / before as f64 - 1.0) * 100.0);
    Ok(())
}

/// Prints a row of the table, and returns the median latency.
fn measure(title: &str, programs: &mut [Program], requests: u32) -> Result<Nanos> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut serve = |server: &mut Program, count| -> Result<Vec<Nanos>> {
        let request = |_| {
            sleep(Duration::from_micros(random.u64(PAUSE_MICROS)));
            server.ask("request")
        };
        (0..count).map(request).collect()
    };
    let batch = programs.len() - 1;
    serve(&mut programs[0], WARM_UP)?;
    let (done, start) = (programs[batch].ask("progress")?, Instant::now());
    let mut latencies = serve(&mut programs[0], requests as usize)?;
    let rate = (programs[batch].ask("progress")? - done) as f64 / start.elapsed().as_secs_f64();
    latencies.sort();
    let [p50, p99] = [50, 99].map(|percent| latencies[(latencies.len() * percent).div_ceil(100) - 1]);
    println!("  {title:<26}{:>12}{:>12}{rate:>17.0}", show_duration(p50), show_duration(p99));
    Ok(p50)
}
