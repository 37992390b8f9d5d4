//! What a test says of the machine, and of each job, request and launch.

use crate::*;

/// What the policy is told in `new`.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The default is an H100.
    pub device: Device,
    /// The answer of [`gpus::current`]. The default is `GPU-0`.
    pub gpu: String,
    /// The default is shared.
    pub placement: Placement,
    /// The default is 5 s.
    pub max_hold: Nanos,
    /// Whether every client is under MPS. The default is false.
    pub mps: bool,
}

impl Default for Machine {
    fn default() -> Self {
        let device = Device {
            name: "fake H100".into(),
            multiprocessors: 132,
            threads_per_multiprocessor: 2048,
            blocks_per_multiprocessor: 32,
            registers_per_multiprocessor: 64 << 10,
            shared_memory_per_multiprocessor: 228 << 10,
            memory: 80 << 30,
        };
        Self { device, gpu: "GPU-0".into(), placement: Placement::Shared, max_hold: 5 * SECOND, mps: false }
    }
}

impl Machine {
    pub(super) fn setup<P: Policy>(&self, given: &[(&str, &str)]) -> Result<Setup, String> {
        let keys: Vec<_> = settings::declared::<P>().map(|setting| setting.key).collect();
        if let Some((key, _)) = given.iter().find(|(key, _)| !keys.contains(key)) {
            return Err(format!("{} has no setting `{key}`; add it to SETTINGS, or give one of {keys:?}", P::NAME));
        }
        let settings = settings::declared::<P>().map(|setting| {
            let value = given.iter().rfind(|(key, _)| *key == setting.key).map_or(setting.fallback, |(_, it)| it);
            Pair { key: setting.key.into(), value: value.into() }
        });
        let Self { device, placement, max_hold, .. } = self.clone();
        Ok(Setup { settings: settings.collect(), device, placement, max_hold })
    }
}

/// Gives a spec a method that sets each of these fields.
macro_rules! setters {
    ($spec:ident { $($(#[$doc:meta])* $name:ident($type:ty) => $($field:ident).+;)* }) => {
        impl $spec {$(
            $(#[$doc])*
            pub fn $name(mut self, $name: $type) -> Self {
                self.$($field).+ = $name.into();
                self
            }
        )*}
    };
}

/// A job to be. [`job`] makes one.
#[derive(Clone, Debug)]
pub struct JobSpec {
    pub(super) job: Job,
    pub(super) tenant: String,
}

/// A job of priority 0 and weight 100, with no labels or tenant.
pub fn job(name: &str) -> JobSpec {
    let job = Job { id: 0, name: name.into(), user: 1000, priority: 0, weight: 100, labels: Vec::new() };
    JobSpec { job, tenant: String::new() }
}

setters!(JobSpec {
    /// Higher goes first.
    priority(i32) => job.priority;
    /// The real host gives at least 1.
    weight(u32) => job.weight;
    /// The numeric id of its owner.
    user(u32) => job.user;
    /// The answer of [`tenants::of_job`].
    tenant(&str) => tenant;
});

impl JobSpec {
    /// Adds or replaces a label.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.job.labels.retain(|label| label.key != key);
        self.job.labels.push(Pair { key: key.into(), value: value.into() });
        self.job.labels.sort_by(|one, other| one.key.cmp(&other.key));
        self
    }
}

/// A request to be. [`request`] makes one.
#[derive(Clone, Debug, Default)]
pub struct RequestSpec {
    pub(super) name: String,
    pub(super) waited: Nanos,
    pub(super) deadline: Option<Nanos>,
    pub(super) queue: Option<QueueId>,
}

/// A request that arrives as it begins, with no deadline.
pub fn request(name: &str) -> RequestSpec {
    RequestSpec { name: name.into(), ..RequestSpec::default() }
}

setters!(RequestSpec {
    /// It arrived this long before it began.
    waited(Nanos) => waited;
    /// It is due this long after its arrival.
    deadline(Nanos) => deadline;
    /// The thread of this queue begins it, and not that of the job's first.
    thread_of(QueueId) => queue;
});

/// A launch to be. [`kernel`] makes one.
#[derive(Clone, Debug)]
pub struct LaunchSpec {
    pub(super) launch: Launch,
    pub(super) name: String,
}

/// A kernel of one block of 256 threads, which has not been measured.
pub fn kernel(name: &str) -> LaunchSpec {
    let name_hash = name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    let (id, job, queue, thread, shared_memory, bytes, estimate) = Default::default();
    let (kind, grid, block) = (LaunchKind::Kernel, Dim3 { x: 1, y: 1, z: 1 }, Dim3 { x: 256, y: 1, z: 1 });
    let launch =
        Launch { id, job, queue, thread, kind, name_hash, grid, block, shared_memory, registers: 32, bytes, estimate };
    LaunchSpec { launch, name: name.into() }
}

setters!(LaunchSpec {
    /// Any other kind than a kernel has its shape set to zero when it is launched.
    kind(LaunchKind) => launch.kind;
    /// The blocks in its grid.
    blocks(u32) => launch.grid.x;
    /// The threads in a block.
    threads(u32) => launch.block.x;
    /// Of a block.
    shared_memory(u32) => launch.shared_memory;
    /// Of a thread.
    registers(u32) => launch.registers;
    /// What a copy or memset writes.
    bytes(u64) => launch.bytes;
    /// The GPU time learned for it.
    estimate(Nanos) => launch.estimate;
});
