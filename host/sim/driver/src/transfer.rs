//! Copies and memsets, which really move bytes: a device address is a host address here.

use cugate_sim_gpu::Nanos;

use crate::allocations::{Allocations, Origin};
use crate::command::{Command, Effect};
use crate::error::*;

/// Bytes a nanosecond, within the device and over the bus.
pub const DEVICE_RATE: Nanos = 1500;
const BUS_RATE: Nanos = 50;

/// Width in bytes, rows and layers.
pub type Extent = [usize; 3];

/// One end of a transfer.
#[derive(Clone, Copy)]
pub struct Region {
    pub address: usize,
    pub pitch: usize,
    /// Bytes from one layer to the next.
    pub layer: usize,
    /// It must be memory that the driver knows. Otherwise it is taken on trust as host memory.
    pub known: bool,
}

impl Region {
    pub fn device(address: usize) -> Self {
        Self { address, pitch: 0, layer: 0, known: true }
    }

    pub fn host(address: usize) -> Self {
        Self { known: false, ..Self::device(address) }
    }

    fn span(self, [width, height, depth]: Extent) -> usize {
        let layers = (depth - 1).saturating_mul(self.layer);
        layers.saturating_add((height - 1).saturating_mul(self.pitch)).saturating_add(width)
    }

    /// Checks the region of a transfer that is not empty, and notes whether the driver knows it.
    fn checked(self, extent: Extent, memory: &Allocations) -> Result<Self> {
        let region = Self { known: self.known || memory.find(self.address).is_some(), ..self };
        ensure(self.address != 0 && (extent[1] == 1 || self.pitch >= extent[0]), INVALID_VALUE)?;
        ensure(region.mapped(extent, memory), INVALID_VALUE)?;
        Ok(region)
    }

    fn mapped(self, extent: Extent, memory: &Allocations) -> bool {
        !self.known || memory.covers(self.address, self.span(extent))
    }

    fn on_device(self, memory: &Allocations) -> bool {
        memory.find(self.address).is_some_and(|(_, found)| !matches!(found.origin, Origin::Host | Origin::Registered))
    }

    fn rows(self, [_, height, depth]: Extent) -> impl Iterator<Item = *mut u8> {
        (0..depth).flat_map(move |z| (0..height).map(move |y| (self.address + z * self.layer + y * self.pitch) as _))
    }
}

pub struct Copy {
    pub to: Region,
    from: Region,
    extent: Extent,
    /// Neither end is host memory.
    pub on_device: bool,
    /// Owns what `from` points to, once staged.
    staged: Vec<u8>,
}

impl Copy {
    /// `None` if there is nothing to copy.
    pub fn new(to: Region, from: Region, extent: Extent, memory: &Allocations) -> Result<Option<Self>> {
        if extent.contains(&0) {
            return Ok(None);
        }
        let (to, from) = (to.checked(extent, memory)?, from.checked(extent, memory)?);
        Ok(Some(Self {
            to,
            from,
            extent,
            on_device: to.on_device(memory) && from.on_device(memory),
            staged: Vec::new(),
        }))
    }

    /// Takes a pageable source's bytes now, so that the caller may reuse it at once.
    pub fn stage(&mut self) {
        if !self.from.known {
            // SAFETY: the application gave this range as readable host memory.
            self.staged =
                unsafe { std::slice::from_raw_parts(self.from.address as _, self.from.span(self.extent)) }.to_vec();
            self.from.address = self.staged.as_ptr() as usize;
        }
    }

    pub fn into_command(self) -> Command {
        let rate = if self.on_device { DEVICE_RATE } else { BUS_RATE };
        Command::transfer("copy", self.extent.iter().product(), rate, Effect::Copy(self.into()))
    }

    pub fn run(&self, memory: &Allocations) -> Result {
        ensure(self.to.mapped(self.extent, memory) && self.from.mapped(self.extent, memory), ILLEGAL_ADDRESS)?;
        for (to, from) in self.to.rows(self.extent).zip(self.from.rows(self.extent)) {
            // SAFETY: known memory was checked just above, and the application vouches for the rest.
            unsafe { to.copy_from(from, self.extent[0]) };
        }
        Ok(())
    }
}

pub struct Fill {
    to: Region,
    extent: Extent,
    value: u32,
    element: usize,
}

impl Fill {
    /// `width` counts elements of `element` bytes. `None` if there is nothing to set.
    pub fn command(
        to: Region,
        value: u32,
        element: usize,
        [width, height]: [usize; 2],
        memory: &Allocations,
    ) -> Result<Option<Command>> {
        let extent = [width.saturating_mul(element), height, 1];
        if extent.contains(&0) {
            return Ok(None);
        }
        ensure([1, 2, 4].contains(&element) && (to.address | to.pitch).is_multiple_of(element), INVALID_VALUE)?;
        let fill = Self { to: to.checked(extent, memory)?, extent, value, element };
        Ok(Some(Command::transfer("memset", extent[0] * height, DEVICE_RATE, Effect::Fill(fill.into()))))
    }

    pub fn run(&self, memory: &Allocations) -> Result {
        ensure(self.to.mapped(self.extent, memory), ILLEGAL_ADDRESS)?;
        let count = self.extent[0] / self.element;
        for row in self.to.rows(self.extent) {
            // SAFETY: the region was checked just above, and its alignment when the command was made.
            unsafe {
                match self.element {
                    1 => row.write_bytes(self.value as u8, count),
                    2 => std::slice::from_raw_parts_mut(row.cast(), count).fill(self.value as u16),
                    _ => std::slice::from_raw_parts_mut(row.cast(), count).fill(self.value),
                }
            }
        }
        Ok(())
    }
}
