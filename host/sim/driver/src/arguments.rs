//! Pointer arguments. Only C callers make these, and the driver API requires of them that each is
//! null or valid for the use that its function documents. Null is `CUDA_ERROR_INVALID_VALUE`.

use std::ffi::{CStr, c_char};

use crate::error::*;

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub const NULL: Self = Self(std::ptr::null());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn get(self) -> Result<T> {
        self.at(0)
    }

    pub fn at(self, index: usize) -> Result<T> {
        ensure(!self.is_null(), INVALID_VALUE)?;
        // SAFETY: the caller's pointer is valid for this read, as the module says.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    pub fn list(self, count: usize) -> Result<Vec<T>> {
        (0..count).map(|index| self.at(index)).collect()
    }

    /// For an argument whose type depends on another.
    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    /// For a structure that some calls also write to.
    pub fn writable(self) -> Out<T> {
        Out(self.0.cast_mut())
    }

    /// What follows it in a structure.
    pub fn after<U>(self) -> In<U> {
        In(if self.is_null() { self.0 } else { self.0.wrapping_add(1) }.cast())
    }
}

impl In<c_char> {
    pub fn text(&self) -> Result<&CStr> {
        ensure(!self.is_null(), INVALID_VALUE)?;
        // SAFETY: the caller passes a C string, as the module says.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }
}

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Fails as `set` would, for use before a step that cannot be undone.
    pub fn check(self) -> Result {
        ensure(!self.is_null(), INVALID_VALUE)
    }

    pub fn get(self) -> Result<T> {
        In(self.0).get()
    }

    pub fn set(self, value: T) -> Result {
        self.set_list(&[value])
    }

    pub fn set_optional(self, value: T) -> Result {
        if self.is_null() { Ok(()) } else { self.set(value) }
    }

    pub fn set_list(self, values: &[T]) -> Result {
        self.check()?;
        // SAFETY: the caller's pointer is valid for this write, as the module says.
        unsafe { self.0.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        Ok(())
    }

    /// For an argument whose type depends on another.
    pub fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }
}

impl Out<u8> {
    /// Writes a C string, cut to fit `capacity` bytes.
    pub fn set_text(self, text: &str, capacity: i32) -> Result {
        ensure(capacity > 0, INVALID_VALUE)?;
        self.set_list(&[&text.as_bytes()[..text.len().min(capacity as usize - 1)], &[0]].concat())
    }
}
