//! Shows that something slow is going on: by a bar on a terminal, and by a line now and then in a log.

use std::cell::Cell;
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
