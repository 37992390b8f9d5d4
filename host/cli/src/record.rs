//! `--record`, which `run`, `serve` and `simulate` share.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use cugate_core::text;
use cugate_core::units::{self, ValueError};
use cugate_recording::{About, DEFAULT_SIZE, Keep, Order, Reserved, SIZES, Writer};
use cugate_wasm::Limits;

#[derive(clap::Args, Clone, Default)]
pub struct RecordArgs {
    /// Keep the policy's inputs and decisions, for `cugate policy replay`
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// The bound on that file; past it, faults, the start and the latest inputs stay [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub record_size: Option<u64>,
}

pub fn size(typed: &str) -> Result<u64, ValueError> {
    let size = Some(units::size_with_unit(typed)?).filter(|size| SIZES.contains(size));
    size.ok_or_else(|| ValueError::new(typed, "in range; give a size from 64KiB to 4GiB"))
}

/// Those that can make a hook fault, as `--policy-limit` takes them.
fn limits_on_hooks(limits: &Limits) -> Vec<(String, String)> {
    let Limits { fuel, memory, tables, stack, log, state, actions, timers, cpu, .. } = *limits;
    let counts = [
        ("fuel", fuel),
        ("memory", memory),
        ("tables", tables),
        ("stack", stack),
        ("log", log),
        ("state", state),
        ("actions", actions),
        ("timers", timers as u64),
    ];
    let cpu = if cpu < 1.0 { cpu.to_string() } else { "100%".into() };
    counts.map(|(key, value)| (key.into(), value.to_string())).into_iter().chain([("cpu".into(), cpu)]).collect()
}

impl RecordArgs {
    pub fn or(&self, other: Self) -> Self {
        Self { record: self.record.clone().or(other.record), record_size: self.record_size.or(other.record_size) }
    }

    /// `outputs` are the command's other files.
    pub fn order<'a>(
        &self,
        command: &str,
        limits: &Limits,
        outputs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> anyhow::Result<Option<Order>> {
        let Some(path) = self.record.clone() else {
            ensure!(self.record_size.is_none(), "--record-size bounds a recording; add --record FILE");
            return Ok(None);
        };
        let real = |path: &Path| path.canonicalize().or_else(|_| path::absolute(path)).ok();
        let is_own = outputs.into_iter().all(|other| real(other) != real(&path));
        ensure!(is_own, "{} is named for the recording and for another output; give two files", text::path(&path));
        let (release, size) = (env!("CARGO_PKG_VERSION").into(), self.record_size.unwrap_or(DEFAULT_SIZE));
        Ok(Some(Order {
            path,
            about: About { release, command: command.into(), limits: limits_on_hooks(limits), size },
        }))
    }
}

/// For a command that ends by itself, and so replaces the finished recording of an earlier one.
pub fn reserve(order: Order) -> std::io::Result<Reserved> {
    order.reserve(Keep::Unfinished)
}

pub fn start(reserved: Reserved) -> anyhow::Result<Arc<Writer>> {
    let writer = Writer::start(reserved, cugate_quiet::say)?;
    cugate_wasm::spawn("cugate-record", writer.flusher())?;
    Ok(writer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_read_back_as_they_were() {
        for cpu in [0.0, 0.07, 1.0] {
            let given =
                Limits { fuel: (1 << 50) - 1, memory: (1 << 30) + 1, log: 0, timers: 3, cpu, ..Limits::default() };
            let mut read = Limits::default();
            limits_on_hooks(&given).iter().for_each(|(key, value)| read.set(key, value).unwrap());
            assert_eq!(read, given);
        }
    }
}
