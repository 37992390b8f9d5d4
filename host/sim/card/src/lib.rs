//! What the simulated driver and the simulated NVML agree on: which GPUs there are, and who uses their memory.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use cugate_quiet::say;

pub mod users;

pub const NAME: &str = "Simulated H100";

/// The value of a variable. A bad one is reported, and gives nothing.
pub fn number(variable: &str, range: RangeInclusive<i32>, fallback: i32) -> Option<i32> {
    let Some(text) = std::env::var_os(variable) else { return Some(fallback) };
    let value = text.to_str().and_then(|text| text.trim().parse().ok()).filter(|value| range.contains(value));
    if value.is_none() {
        say(format_args!("{variable} is {text:?}; set it to a number from {} to {}", range.start(), range.end()));
    }
    value
}

pub fn count() -> Option<usize> {
    number("CUGATE_SIM_GPUS", 0..=16, 1).map(|count| count as usize)
}

/// The size of each GPU. A bad one is reported, and gives nothing.
pub fn memory() -> Option<u64> {
    let Some(text) = std::env::var_os("CUGATE_SIM_MEMORY").filter(|text| !text.is_empty()) else {
        return Some(cugate_sim_gpu::Spec::H100.memory);
    };
    let size = text.to_str().and_then(|text| text.trim().parse().ok()).map(|size: bytesize::ByteSize| size.0);
    let size = size.filter(|bytes| (2 << 20..=4 << 40).contains(bytes));
    if size.is_none() {
        say(format_args!("CUGATE_SIM_MEMORY is {text:?}; set it to a size from 2MiB to 4TiB, such as 24GiB"));
    }
    size
}

/// Processes with the same one share the GPUs.
pub fn folder() -> Option<PathBuf> {
    std::env::var_os("CUGATE_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// Of a GPU, or of the MIG instance on it.
pub fn uuid(index: usize, instance: bool) -> [u8; 16] {
    [0x51, 0xb0, instance.into(), index as u8, 0, 0, 0x40, 0, 0x80, 0, 0, 0, 0, 0, 0, 0]
}

pub fn uuid_text(index: usize, instance: bool) -> String {
    let (kind, hex) =
        (if instance { "MIG" } else { "GPU" }, format!("{:032x}", u128::from_be_bytes(uuid(index, instance))));
    format!("{kind}-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}
