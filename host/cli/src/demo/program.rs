//! The CUDA program that `demo` and `doctor` run under the library. It obeys one word a line, and answers each.
//!
//! | word | does | answers |
//! | --- | --- | --- |
//! | `request` | runs one short request on a high-priority stream | its latency in nanoseconds |
//! | `batch` | starts a thread that keeps the GPU full until the input ends | 0 |
//! | `progress` | | the kernels that this thread has finished |

use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Result, bail};
use cugate_core::Nanos;

use super::cuda::{Driver, Gpu, Stream};

pub const REQUEST_STEPS: u32 = 6;
pub const REQUEST_KERNELS: u32 = 12;
pub const REQUEST_KERNEL_TIME: Nanos = 100_000;
const BATCH_KERNELS: u32 = 32;
pub const BATCH_KERNEL_TIME: Nanos = 400_000;

/// The CUDA program of `cugate demo`
#[derive(clap::Args)]
pub struct Args {}

pub fn run(Args {}: Args) -> Result<ExitCode> {
    let gpu = Driver::load()?.open()?;
    let stream = gpu.stream(-1)?;
    let (progress, ended) = (AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        let mut batches = Vec::new();
        let obeyed = io::stdin().lines().try_for_each(|word| {
            let answer = match word?.trim() {
                "request" => request(&gpu, &stream)?.as_nanos(),
                "batch" => {
                    batches.push(scope.spawn(|| batch(&gpu, &progress, &ended)));
                    0
                }
                "progress" => progress.load(Relaxed).into(),
                other => bail!("{other:?} is not request, batch or progress"),
            };
            println!("{answer}");
            Ok(())
        });
        ended.store(true, Relaxed);
        batches.into_iter().try_for_each(|batch| batch.join().expect("a batch does not panic")).and(obeyed)
    })?;
    Ok(ExitCode::SUCCESS)
}

/// A request waits for each step before it launches the next, as a language model's decoder does.
fn request(gpu: &Gpu, stream: &Stream) -> Result<Duration> {
    let start = Instant::now();
    (0..REQUEST_STEPS).try_for_each(|_| gpu.run(stream, REQUEST_KERNELS / REQUEST_STEPS, REQUEST_KERNEL_TIME))?;
    Ok(start.elapsed())
}

fn batch(gpu: &Gpu, progress: &AtomicU64, ended: &AtomicBool) -> Result<()> {
    let stream = gpu.stream(0)?;
    while !ended.load(Relaxed) {
        gpu.run(&stream, BATCH_KERNELS, BATCH_KERNEL_TIME)?;
        progress.fetch_add(BATCH_KERNELS.into(), Relaxed);
    }
    Ok(())
}
