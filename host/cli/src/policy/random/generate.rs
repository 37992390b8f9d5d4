//! Makes up a scenario from a seed. Its launches and requests are few, so that an interpreted policy is quick too.

use cugate_core::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use fastrand::Rng;

use super::draft::{Table, Value};

/// A trap shows in this time. Starvation takes a whole window, which one scenario in four has.
const SHORT: Nanos = 3 * SECOND / 2;
const JOBS: [&str; 5] = ["a", "b", "c", "d", "e"];
const STREAMS: [&str; 3] = ["x", "y", "z"];
const TENANTS: [&str; 4] = ["research/vision", "research/speech", "research", "product"];
/// In microseconds.
const LAUNCHES: [u64; 8] = [5, 150, 400, 1000, 1000, 2500, 8000, 30_000];
/// The least GPU time of a round that follows the last at once.
const BUSY_ROUND: Nanos = 20 * MILLISECOND;

pub fn scenario(seed: u64, window: Nanos) -> Table {
    let duration = if seed % 4 == 3 { window.max(SHORT) } else { SHORT };
    let mut random = Rng::with_seed(seed);
    let [is_embedded, is_tight, has_two_gpus] = [12, 25, 20].map(|percent| random.u32(..100) < percent);
    Generator { random, duration, is_embedded, is_tight, has_two_gpus }.scenario()
}

struct Generator {
    random: Rng,
    duration: Nanos,
    is_embedded: bool,
    /// The card is small, so that the jobs' memory may not fit.
    is_tight: bool,
    has_two_gpus: bool,
}

impl Generator {
    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.random.usize(..among.len())]
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    /// Gives the table one of these values, this often.
    fn maybe<T: Copy>(
        &mut self,
        table: &mut Table,
        key: &'static str,
        percent: u32,
        make: fn(T) -> Value,
        among: &[T],
    ) {
        if self.chance(percent) {
            table.set(key, make(self.pick(among)));
        }
    }

    /// Makes the value the mean of a distribution, this often.
    fn vary(&mut self, percent: u32, value: Value) -> Value {
        if self.chance(percent) { Value::Around(value.into()) } else { value }
    }

    /// A round time between these hundredths of the run.
    fn moment(&mut self, from: u64, to: u64) -> Value {
        Value::Moment(self.duration / 100 * self.random.u64(from..to))
    }

    fn several(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        Value::List((0..self.random.usize(1..=most)).map(|_| make(self)).collect())
    }

    fn scenario(&mut self) -> Table {
        let mut top = Table(vec![("version", Value::bare(1)), ("duration", Value::Moment(self.duration))]);
        top.set("seed", Value::bare(self.random.u16(..)));
        let Self { is_embedded, is_tight, has_two_gpus, .. } = *self;
        if is_embedded {
            top.set("placement", Value::text("embedded"));
        }
        if self.chance(30) {
            top.set("reload-at", self.several(2, |it| it.moment(1, 100)));
        }
        let mut gpu = Table::default();
        self.maybe(&mut gpu, "mps", if is_embedded { 0 } else { 15 }, Value::bare, &[true]);
        self.maybe(&mut gpu, "slice", 10, Value::text, &["1ms", "4ms"]);
        if is_tight {
            gpu.set("memory", Value::text("8GiB"));
        }
        if has_two_gpus {
            gpu.set("count", Value::bare(2));
        }
        if !gpu.0.is_empty() {
            top.set("gpu", Value::Table(gpu));
        }
        let jobs = if is_embedded { 1 } else { self.pick(&[1, 2, 2, 3, 3, 4, 5]) };
        let mut jobs: Vec<_> = JOBS[..jobs].iter().map(|name| Value::Table(self.job(name))).collect();
        if self.duration > SHORT && !is_embedded && self.chance(60) {
            jobs.push(Value::Table(self.hog()));
        }
        top.set("job", Value::List(jobs));
        top
    }

    /// A job that many policies would favour, and whose two streams never rest at once.
    fn hog(&mut self) -> Table {
        let mut job = Table(vec![("name", Value::text("hog")), ("priority", Value::bare(1000))]);
        let streams = [("x", 3), ("y", 7)].map(|(name, ms)| {
            let work = Value::List(vec![Value::Table(Table(vec![("time", Value::time(ms * MILLISECOND))]))]);
            let mut stream = Table(vec![("name", Value::text(name)), ("requests", Value::bare(true))]);
            self.maybe(&mut stream, "deadline", 70, Value::text, &["1ms", "20ms"]);
            stream.set("work", work);
            Value::Table(stream)
        });
        job.set("stream", Value::List(streams.into()));
        job
    }

    /// What the operator can change while the job runs.
    fn attributes(&mut self, table: &mut Table) {
        self.maybe(table, "priority", 55, Value::bare, &[-5, 1, 5, 10, 10, 100]);
        self.maybe(table, "weight", 35, Value::bare, &[20, 50, 200, 400]);
        self.maybe(table, "tenant", 35, Value::text, &TENANTS);
        let mut labels = Table::default();
        self.maybe(&mut labels, "limit", 12, Value::text, &["20%", "50%", "90%"]);
        self.maybe(&mut labels, "deadline", 12, Value::text, &["2ms", "20ms", "500ms"]);
        self.maybe(&mut labels, "team", 5, Value::text, &["blue", "grün"]);
        if !labels.0.is_empty() {
            table.set("labels", Value::Table(labels));
        }
    }

    fn job(&mut self, name: &str) -> Table {
        let Self { is_embedded, is_tight, has_two_gpus, .. } = *self;
        let mut job = Table(vec![("name", Value::text(name))]);
        self.attributes(&mut job);
        self.maybe(&mut job, "user", 30, Value::bare, &[0, 1001, 1002]);
        self.maybe(&mut job, "gpus", if has_two_gpus { 65 } else { 0 }, Value::bare, &["[1]", "[0, 1]", "[0, 1]"]);
        if !is_embedded {
            self.maybe(&mut job, "count", 15, Value::Count, &[2, 2, 3, 6]);
            self.maybe(&mut job, "processes", 15, Value::Count, &[2, 3]);
        }
        if self.chance(35) {
            job.set("start", self.moment(1, 30));
        }
        if self.chance(35) {
            job.set("stop", self.moment(30, 100));
        }
        if self.chance(if is_tight { 85 } else { 20 }) {
            job.set("memory", Value::text(self.pick(&["256MiB", "2GiB", "2.5GiB"])));
            self.maybe(&mut job, "swappable", 75, Value::bare, &[true]);
        }
        if self.chance(25) {
            let change = |it: &mut Self| {
                let mut change = Table(vec![("at", it.moment(1, 100))]);
                it.attributes(&mut change);
                Value::Table(change)
            };
            job.set("change", self.several(2, change));
        }
        let streams = self.pick(if is_embedded { &[2, 3] } else { &[1, 1, 1, 2, 2, 3] });
        job.set("stream", Value::List((0..streams).map(|index| Value::Table(self.stream(index, streams))).collect()));
        job
    }

    fn stream(&mut self, index: usize, of: usize) -> Table {
        let mut stream = Table::default();
        if of > 1 {
            stream.set("name", Value::text(STREAMS[index]));
            self.maybe(&mut stream, "cuda-priority", 30, Value::bare, &[-1, -2]);
        }
        if index > 0 {
            self.maybe(&mut stream, "waits-for", 25, Value::text, &STREAMS[..index]);
        }
        let is_busy = self.chance(45);
        if is_busy {
            self.maybe(&mut stream, "pause", 30, Value::text, &["5us", "1ms", "15ms"]);
        } else if self.chance(60) {
            stream.set("rate", Value::bare(self.pick(&[1, 5, 20, 40])));
            self.maybe(&mut stream, "surge", 20, Value::bare, &[r#"{ every = "1s", lasts = "100ms", rate = 200 }"#]);
        } else {
            stream.set("period", Value::text(self.pick(&["33ms", "100ms", "700ms"])));
        }
        self.maybe(&mut stream, "burst", if is_busy { 0 } else { 15 }, Value::Count, &[2, 5]);
        if self.chance(20) {
            let rounds = Value::Count(self.pick(&[2, 4]));
            stream.set("rounds", self.vary(50, rounds));
        }
        self.maybe(&mut stream, "deadline", 40, Value::text, &["1ms", "10ms", "50ms", "1s"]);
        let marks = self.pick(&["requests", "requests", "hints"]);
        self.maybe(&mut stream, marks, 55, Value::bare, &[true]);
        self.maybe(&mut stream, "shuffle", 10, Value::bare, &[true]);
        let is_graph = self.chance(12);
        if is_graph {
            stream.set("graph", Value::bare(true));
        }
        let mut work: Vec<_> = (0..self.random.usize(..=2)).map(|_| self.work(0, is_graph)).collect();
        work.push(self.work(if is_busy { BUSY_ROUND } else { 0 }, is_graph));
        stream.set("work", Value::List(work));
        stream
    }

    /// Launches that take at least this long together, on average. In a graph their times are fixed.
    fn work(&mut self, least: Nanos, in_graph: bool) -> Value {
        let time = self.pick(&LAUNCHES[if least > 0 { 2 } else { 0 }..]) * MICROSECOND;
        let count = self.pick(if time > MILLISECOND { &[1, 1, 2] } else { &[1, 3, 8] }).max(least.div_ceil(time));
        let mut work = Table(vec![("time", self.vary(if in_graph { 0 } else { 20 }, Value::time(time)))]);
        if count > 1 {
            work.set("count", Value::Count(count));
        }
        // A copy takes no room on the GPU, so it cannot keep a job busy.
        if self.chance(25) {
            work.set("kind", Value::text(self.pick(&["graph", "copy", "memset"][..if least > 0 { 1 } else { 3 }])));
        } else {
            self.maybe(&mut work, "blocks", 30, Value::bare, &[1, 64, 500, 1_000_000]);
            self.maybe(&mut work, "threads", 15, Value::bare, &[1, 32, 1024]);
            self.maybe(&mut work, "shared-memory", 10, Value::bare, &[1024, 100_000]);
            self.maybe(&mut work, "registers", 10, Value::bare, &[16, 64]);
            self.maybe(&mut work, "programmatic", 8, Value::bare, &[true]);
        }
        self.maybe(&mut work, "name", 20, Value::text, &["gemm", "_Z6reduceIfEvPT_", "softmax_µ"]);
        self.maybe(&mut work, "cpu", 15, Value::text, &["1us", "100us", "2ms"]);
        Value::Table(work)
    }
}
