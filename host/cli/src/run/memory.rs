//! The flags about memory, and the ledger in which the job's processes share their cap.

use std::process::Command;

use anyhow::{anyhow, ensure};
use cugate_core::cap::{Cap, Size};
use cugate_core::remedy;
use cugate_core::units::{self, ValueError};
use cugate_ipc::ledger::{Address, Ledger, Part};
use cugate_ipc::variables;
use cugate_quiet::say;

#[derive(clap::Args)]
pub struct MemoryArgs {
    /// Cap the job's device memory on each GPU, as 8GiB or 50%; the job sees that as the GPU's size
    #[arg(long, value_name = "SIZE", env = variables::MEMORY, value_parser = size)]
    memory: Option<(Size, Option<String>)>,
    /// Count all that the job takes on the GPU, contexts and code included, as a percentage always does
    #[arg(long, env = variables::MEMORY_STRICT, value_parser = units::switch)]
    memory_strict: bool,
    /// Let the job's device memory be moved to the host and back, so that others can use the card meanwhile
    #[arg(long, env = variables::SWAPPABLE, value_parser = units::switch)]
    swappable: bool,
}

fn size(text: &str) -> Result<(Size, Option<String>), ValueError> {
    Ok((Size::parse(text)?, Size::doubt(text)))
}

impl MemoryArgs {
    /// Makes the job's ledger, and tells the program of it and of the cap.
    pub fn open_ledger(&self, address: &Address, command: &mut Command) -> anyhow::Result<Ledger> {
        let by_flag = self.memory_strict && std::env::var_os(variables::MEMORY_STRICT).is_none();
        ensure!(self.memory.is_some() || !by_flag, "--memory-strict needs a cap; add one, such as --memory 8GiB");
        self.memory.iter().flat_map(|(_, doubt)| doubt).for_each(say);
        let cap = Cap::new(self.memory.as_ref().map(|(size, _)| *size), self.memory_strict);
        command.envs(cap.size.map(|size| (variables::MEMORY, size.exact())));
        command.envs(self.memory_strict.then_some((variables::MEMORY_STRICT, "true")));

        command.envs(self.swappable.then_some((variables::SWAPPABLE, "true")));
        // An unlisted one serves as well for as long as we live.
        let ledger =
            Ledger::join(address, Part::Runner, cap).or_else(|_| Ledger::unlisted(Some(address), Part::Runner, cap));
        let ledger = ledger.map_err(|cause| {
            anyhow!("cannot make the job's shared memory: {cause}; {}", remedy::for_write(&cause, "mount /proc"))
        })?;
        command.env(variables::LEDGER, ledger.path()?);
        Ok(ledger)
    }
}
