//! Tries a policy's settings before there is a GPU to try them on.

use cugate_core::{Device, Pairs, Placement, Policy, Rules, Scheduler, StartError};

/// Starts the policy on a typical device, and gives the error that a real start would.
pub fn trial(policy: Box<dyn Policy>, settings: &Pairs, placement: Placement, rules: Rules) -> Result<(), StartError> {
    let device = Device {
        uuid: String::new(),
        name: "trial".into(),
        multiprocessors: 132,
        threads_per_multiprocessor: 2048,
        blocks_per_multiprocessor: 32,
        registers_per_multiprocessor: 64 << 10,
        shared_memory_per_multiprocessor: 228 << 10,
        memory: 80 << 30,
    };
    Scheduler::new(device, placement, rules).install(0, policy, settings)
}
