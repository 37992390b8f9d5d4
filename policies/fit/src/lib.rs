//! Kernels run together while they fit on the GPU, smallest first.

use cugate_sdk::parts::*;
use cugate_sdk::*;

const WARP: u64 = 32;

struct Fit {
    device: Device,
    ageing: Nanos,
    depth: Nanos,
}

impl Fit {
    /// How many blocks of this kernel the GPU holds at once.
    fn capacity(&self, kernel: &Launch) -> u64 {
        let device = &self.device;
        let threads = kernel.block.count().div_ceil(WARP).saturating_mul(WARP);
        let limits = [
            (device.blocks_per_multiprocessor, 1),
            (device.threads_per_multiprocessor, threads),
            (device.registers_per_multiprocessor, threads.saturating_mul(kernel.registers.into())),
            (device.shared_memory_per_multiprocessor, kernel.shared_memory.into()),
        ];
        let blocks = limits.into_iter().filter_map(|(has, needs)| u64::from(has).checked_div(needs)).min();
        blocks.unwrap_or(0).max(1) * u64::from(device.multiprocessors.max(1))
    }
}

impl Sizing for Fit {
    const NAME: &str = "fit";
    const ABOUT: &str = "Runs kernels together while their blocks fit on the GPU, smallest first";
    const SETTINGS: &[Setting] = &[
        Setting::new("ageing", "1ms", "After this long, the largest kernel goes before any that comes later"),
        Setting::new("depth", "400us", "The GPU time that a queue may have in flight, beyond two launches"),
    ];

    fn new(setup: &Setup) -> Result<Self, String> {
        Ok(Self { device: setup.device.clone(), ageing: setup.duration("ageing")?, depth: setup.duration("depth")? })
    }

    fn size(&self, launch: &Launch) -> u64 {
        match launch.kind {
            LaunchKind::Kernel => launch.grid.count().saturating_mul(WHOLE_GPU).div_ceil(self.capacity(launch)),
            // What a graph holds cannot be seen.
            LaunchKind::Graph => WHOLE_GPU,
            LaunchKind::Copy | LaunchKind::Memset => 0,
        }
    }

    fn handicap(&self, size: u64) -> Nanos {
        self.ageing.saturating_mul(size) / WHOLE_GPU
    }

    fn depth(&self) -> Option<Nanos> {
        Some(self.depth)
    }
}

export!(Admission<Fit>);
