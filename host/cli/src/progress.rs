//! Shows that something slow is going on: by a bar on a terminal, and by a line now and then in a log.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use cugate_quiet::say;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A component past this size has an interpreter inside, and is slow to move and to compile.
const LARGE: u64 = 1 << 20;
/// Manifests, configs and signatures are below this.
const WORTH_A_BAR: u64 = 16 << 10;
const LINE_PERIOD: Duration = Duration::from_secs(5);

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

pub fn compiling<T>(size: usize, load: impl FnOnce() -> T) -> T {
    if size as u64 > LARGE {
        say(format_args!("compiling {} to native code, which can take a minute the first time", ByteSize(size as u64)));
    }
    let spinner = styled(ProgressBar::new_spinner(), "{spinner} {elapsed}");
    spinner.enable_steady_tick(Duration::from_millis(200));
    load()
}

/// The result is to be told of each piece that has moved.
pub fn transfer(size: u64) -> Box<dyn Fn(u64)> {
    if size < WORTH_A_BAR {
        return Box::new(drop);
    }
    let bar = styled(ProgressBar::new(size), "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}");
    let next_line = Cell::new(Instant::now() + if size > LARGE { Duration::ZERO } else { LINE_PERIOD });
    Box::new(move |bytes| {
        bar.inc(bytes);
        if bar.is_hidden() && Instant::now() >= next_line.get() {
            next_line.set(Instant::now() + LINE_PERIOD);
            say(format_args!("transferred {} of {}", ByteSize(bar.position()), ByteSize(size)));
        }
    })
}

/// How far some simulated runs have got together. A clone counts into the same total.
#[derive(Clone)]
pub struct Runs {
    bar: ProgressBar,
    next_line: Arc<Mutex<Instant>>,
}

impl Runs {
    /// What one run counts for.
    pub const STEPS: u64 = 100;

    pub fn new(doing: &'static str, runs: usize) -> Self {
        let bar = styled(ProgressBar::new(runs as u64 * Self::STEPS), "{msg} {wide_bar} {percent}%, {eta} left");
        Self { bar: bar.with_message(doing), next_line: Arc::new(Mutex::new(Instant::now() + 2 * LINE_PERIOD)) }
    }

    pub fn advance(&self, steps: u64) {
        self.bar.inc(steps);
        let Ok(mut next_line) = self.next_line.lock() else { return };
        if self.bar.is_hidden() && Instant::now() >= *next_line {
            *next_line = Instant::now() + 2 * LINE_PERIOD;
            let (done, all) = (self.bar.position(), self.bar.length().unwrap_or_default());
            say(format_args!("{}: {}% done", self.bar.message(), done * 100 / all.max(1)));
        }
    }
}
