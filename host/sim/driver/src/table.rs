//! Objects behind opaque handles. The handle freed last is given out next, as `malloc` would do.

use crate::error::*;

pub type Handle = usize;

/// `KIND` keeps the handles of different tables apart.
pub struct Table<T, const KIND: usize> {
    slots: Vec<Option<T>>,
    free: Vec<usize>,
    unknown: Error,
}

impl<T, const KIND: usize> Table<T, KIND> {
    const BASE: Handle = 0x5c00_0000_0000 + (KIND << 36);
    const STRIDE: usize = 64;

    /// `unknown` is the error for a handle that is not in the table.
    pub fn new(unknown: Error) -> Self {
        Self { slots: Vec::new(), free: Vec::new(), unknown }
    }

    fn index(handle: Handle) -> usize {
        handle.wrapping_sub(Self::BASE) / Self::STRIDE
    }

    pub fn insert(&mut self, value: T) -> Handle {
        let index = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[index] = Some(value);
        Self::BASE + index * Self::STRIDE
    }

    pub fn get(&self, handle: Handle) -> Result<&T> {
        self.slots.get(Self::index(handle)).and_then(Option::as_ref).ok_or(self.unknown)
    }

    pub fn get_mut(&mut self, handle: Handle) -> Result<&mut T> {
        self.slots.get_mut(Self::index(handle)).and_then(Option::as_mut).ok_or(self.unknown)
    }

    pub fn remove(&mut self, handle: Handle) -> Result<T> {
        let value = self.slots.get_mut(Self::index(handle)).and_then(Option::take).ok_or(self.unknown)?;
        self.free.push(Self::index(handle));
        Ok(value)
    }

    pub fn remove_if(&mut self, doomed: impl Fn(&T) -> bool) {
        for (index, slot) in self.slots.iter_mut().enumerate() {
            if slot.take_if(|value| doomed(value)).is_some() {
                self.free.push(index);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Handle, &T)> {
        let slots = self.slots.iter().enumerate();
        slots.filter_map(|(index, slot)| Some((Self::BASE + index * Self::STRIDE, slot.as_ref()?)))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().flatten()
    }
}
