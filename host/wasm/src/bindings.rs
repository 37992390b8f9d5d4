//! The types of `wit/scheduler.wit`, and their conversion to and from the core's.

use cugate_core as native;
use cugate_core::text;

wasmtime::component::bindgen!({ path: "../../wit", world: "informed-policy", imports: { default: trappable } });

pub use self::cugate::scheduler::host::Host as HostInterface;
pub use self::cugate::scheduler::pending::Backlog;
pub use self::cugate::scheduler::types::*;
pub use self::exports::cugate::scheduler::{
    gpu_hooks, hooks, memory, pending_hooks, request_hooks, residency_hooks, state,
};

fn pairs<'a>(pairs: impl Iterator<Item = (&'a String, &'a String)>) -> Vec<Pair> {
    pairs.map(|(key, value)| Pair { key: key.clone(), value: value.clone() }).collect()
}

impl From<Mode> for native::Mode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Open => Self::Open,
            Mode::Gated => Self::Gated,
            Mode::Closed => Self::Closed,
            Mode::Ask => Self::Ask,
        }
    }
}

/// Clips and escapes the text that reaches a terminal. A fallback stays as it is, since the policy gets it back.
impl From<Description> for native::Description {
    fn from(Description { name, about, settings, state_version }: Description) -> Self {
        let shown = |text: &str, most| text::line(text::clip(text, most));
        let setting = |s: Setting| native::Setting {
            key: shown(&s.key, 128),
            fallback: s.fallback,
            about: shown(&s.about, 1024),
        };
        let settings = settings.into_iter().map(setting).collect();
        Self { name: shown(&name, 128), about: shown(&about, 1024), settings, state_version }
    }
}

impl From<&native::Setup> for Setup {
    fn from(native::Setup { settings, device, placement, max_hold }: &native::Setup) -> Self {
        Self {
            settings: pairs(settings.iter().map(|(key, value)| (key, value))),
            device: Device {
                name: device.name.clone(),
                multiprocessors: device.multiprocessors,
                threads_per_multiprocessor: device.threads_per_multiprocessor,
                blocks_per_multiprocessor: device.blocks_per_multiprocessor,
                registers_per_multiprocessor: device.registers_per_multiprocessor,
                shared_memory_per_multiprocessor: device.shared_memory_per_multiprocessor,
                memory: device.memory,
            },
            placement: match placement {
                native::Placement::Embedded => Placement::Embedded,
                native::Placement::Shared => Placement::Shared,
            },
            max_hold: *max_hold,
        }
    }
}

impl From<&native::Job> for Job {
    fn from(job: &native::Job) -> Self {
        let native::Attributes { name, priority, weight, labels } = &job.attributes;
        let labels = pairs(labels.iter());
        Self { id: job.id, name: name.clone(), user: job.user, priority: *priority, weight: *weight, labels }
    }
}

impl From<&native::Client> for Client {
    fn from(client: &native::Client) -> Self {
        Self { id: client.id, job: client.job, name: client.name.clone() }
    }
}

impl From<&native::Queue> for Queue {
    fn from(&native::Queue { id, client, job, thread, cuda_priority }: &native::Queue) -> Self {
        Self { id, client, job, thread, cuda_priority }
    }
}

impl From<&native::Launch> for Launch {
    #[inline]
    fn from(launch: &native::Launch) -> Self {
        let (shape, dim3) = (&*launch.shape, |[x, y, z]: [u32; 3]| Dim3 { x, y, z });
        Self {
            id: launch.id,
            job: launch.job,
            queue: launch.queue,
            thread: launch.thread,
            kind: match shape.kind {
                native::LaunchKind::Kernel => LaunchKind::Kernel,
                native::LaunchKind::Graph => LaunchKind::Graph,
                native::LaunchKind::Copy => LaunchKind::Copy,
                native::LaunchKind::Memset => LaunchKind::Memset,
            },
            name_hash: shape.name_hash,
            grid: dim3(shape.grid),
            block: dim3(shape.block),
            shared_memory: shape.shared_memory,
            registers: shape.registers,
            bytes: shape.bytes,
            estimate: launch.estimate,
        }
    }
}

impl From<&native::Request> for request_hooks::Request {
    fn from(request: &native::Request) -> Self {
        let native::Request { id, job, client, thread, name, arrival, deadline } = request.clone();
        Self { id, job, client, thread, name, arrival, deadline }
    }
}

impl From<native::Pending> for Backlog {
    fn from(native::Pending { launches, time }: native::Pending) -> Self {
        Self { launches, time }
    }
}

impl From<native::Work> for Work {
    fn from(native::Work { job, queue, launches, gpu_time, through }: native::Work) -> Self {
        Self { job, queue, launches, gpu_time, through }
    }
}
