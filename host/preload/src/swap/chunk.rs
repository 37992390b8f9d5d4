//! One piece of physical memory, on the card or the host, and the addresses at which it shows.

use cugate_core::residency::Footprint;
use cugate_core::{Nanos, SECOND};
use cugate_cuda::memory::{Access, PhysicalProperties};
use cugate_cuda::{DevicePointer, Driver, Ordinal, SUCCESS, Status};

use crate::process::say::say;
use crate::process::threads;

/// What the driver maps and reserves in.
pub const GRAIN: u64 = 2 << 20;
const LONGEST_UNDO: Nanos = 5 * SECOND;

pub fn check(status: Status) -> Result<(), Status> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}

/// A handle from `cuMemCreate`. The memory is freed once this is dropped and it is mapped nowhere.
pub struct Physical {
    driver: &'static Driver,
    pub handle: u64,
}

impl Physical {
    pub fn create(driver: &'static Driver, size: u64, properties: &PhysicalProperties) -> Result<Self, Status> {
        let mut handle = 0;
        // SAFETY: it only fills the handle.
        check(unsafe { driver.physical_create(&mut handle, size as usize, properties, 0) })?;
        Ok(Self { driver, handle })
    }
}

impl Drop for Physical {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { self.driver.physical_release(self.handle) };
    }
}

/// Addresses of our own. Nothing may be mapped there when it is dropped.
pub struct Reservation {
    driver: &'static Driver,
    pub start: DevicePointer,
    size: u64,
}

impl Reservation {
    pub fn new(driver: &'static Driver, size: u64) -> Result<Self, Status> {
        let mut start = 0;
        // SAFETY: it only fills the address.
        check(unsafe { driver.reserve_addresses(&mut start, size as usize, 0, 0, 0) })?;
        Ok(Self { driver, start, size })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the range is ours.
        unsafe { self.driver.free_addresses(self.start, self.size as usize) };
    }
}

/// A mapping, as it must be made again after each move.
#[derive(Clone)]
pub struct View {
    pub address: DevicePointer,
    pub size: u64,
    pub offset: u64,
    pub access: Vec<Access>,
}

impl View {
    pub fn map(&self, physical: &Physical) -> Result<(), Status> {
        let (driver, size) = (physical.driver, self.size as usize);
        // SAFETY: the driver checks the range, and the list is as long as its count.
        unsafe {
            check(driver.map(self.address, size, self.offset as usize, physical.handle, 0))?;
            if self.access.is_empty() {
                return Ok(());
            }
            check(driver.set_access(self.address, size, self.access.as_ptr(), self.access.len()))
                .inspect_err(|_| _ = self.unmap(driver))
        }
    }

    /// No work may be using it.
    pub fn unmap(&self, driver: &Driver) -> Result<(), Status> {
        // SAFETY: the driver checks the range.
        check(unsafe { driver.unmap(self.address, self.size as usize) })
    }

    /// Notes what `cuMemSetAccess` has changed.
    pub fn note_access(&mut self, changes: &[Access]) {
        self.access.retain(|old| changes.iter().all(|new| new.location != old.location));
        self.access.extend(changes.iter().filter(|change| change.flags != 0));
    }
}

/// A mapping of a whole piece that only we use, to copy through.
pub struct Window {
    view: View,
    reservation: Reservation,
}

impl Window {
    pub fn open(physical: &Physical, size: u64, device: Ordinal) -> Result<Self, Status> {
        let reservation = Reservation::new(physical.driver, size)?;
        let view = View { address: reservation.start, size, offset: 0, access: vec![Access::full(device)] };
        view.map(physical).map(|()| Self { view, reservation })
    }

    pub fn address(&self) -> DevicePointer {
        self.view.address
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let _ = self.view.unmap(self.reservation.driver);
    }
}

/// A chunk's place in host memory.
pub struct Berth {
    pub window: Window,
    pub physical: Physical,
}

impl Berth {
    /// On the GPU's own NUMA node, or failing that anywhere.
    pub fn new(driver: &'static Driver, size: u64, device: Ordinal) -> Result<Self, Status> {
        let physical = Physical::create(driver, size, &driver.host_memory_near(device))
            .or_else(|status| Physical::create(driver, size, &PhysicalProperties::ON_HOST).or(Err(status)))?;
        Ok(Self { window: Window::open(&physical, size, device)?, physical })
    }
}

pub struct Chunk {
    pub size: u64,
    /// For its memory on the card.
    pub properties: PhysicalProperties,
    /// Where the data is. Without it, the data is in the berth.
    pub on_card: Option<Physical>,
    pub berth: Option<Berth>,
    pub views: Vec<View>,
    /// Another process or device knows its physical memory, so it cannot move.
    pub pinned: bool,
}

impl Chunk {
    pub fn backing(&self) -> &Physical {
        let berth = self.berth.as_ref().map(|berth| &berth.physical);
        self.on_card.as_ref().or(berth).expect("a chunk is in one place or the other")
    }

    pub fn is_out(&self) -> bool {
        self.on_card.is_none()
    }

    /// It is on the card, and has a berth to go to.
    pub fn is_ready(&self) -> bool {
        self.berth.is_some() && !self.is_out()
    }

    pub fn footprint(&self) -> Footprint {
        let size_if = |holds: bool| if holds { self.size } else { 0 };
        Footprint {
            on_card: size_if(!self.is_out() && !self.pinned),
            off_card: size_if(self.is_out()),
            host: size_if(self.berth.is_some()),
        }
    }

    /// Points all its views at other memory, or none of them. No work may be using it.
    pub fn remap(&self, to: &Physical) -> Result<(), Status> {
        for (done, view) in self.views.iter().enumerate() {
            if let Err(status) = view.unmap(to.driver).and_then(|()| view.map(to)) {
                for view in &self.views[..=done] {
                    let _ = view.unmap(to.driver);
                    // Another process may have taken the room of its page tables, as for a context that does not fit.
                    if threads::keep_trying(LONGEST_UNDO, || view.map(self.backing()).ok()).is_none() {
                        say("the driver would not undo a failed move; run the job without --swappable");
                    }
                }
                return Err(status);
            }
        }
        Ok(())
    }
}
