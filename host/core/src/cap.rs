//! A job's cap on device memory, and who may change it.

use std::fmt;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::units::{self, ValueError};

const MIB: u64 = 1 << 20;
const MILLION: u64 = 1_000_000;
/// The bits of a [`Size`] in a word. The others say which kind it is.
const AMOUNT: u64 = (1 << 60) - 1;
const STRICT: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Size {
    Bytes(u64),
    /// Of each GPU.
    Millionths(u32),
}

impl Size {
    /// `8GiB` or `50%`.
    pub fn parse(text: &str) -> Result<Self, ValueError> {
        if text.trim().ends_with('%') {
            return Ok(Self::Millionths((units::fraction(text)? * MILLION as f64).round() as u32));
        }
        let expected = "a size; give a number and a unit, such as 8GiB or 500MB, or a part of the GPU, such as 50%";
        units::size(text).map(|bytes| Self::Bytes(bytes.min(AMOUNT))).map_err(|_| ValueError::new(text, expected))
    }

    /// A warning for a bare number that is too small to have been meant as bytes.
    pub fn doubt(text: &str) -> Option<String> {
        let number = text.trim().parse().ok().filter(|number: &f64| *number > 0.0 && *number < (64 * MIB) as f64)?;
        let unit = if number < 256.0 { "GiB" } else { "MiB" };
        Some(format!("a memory cap of {number} means {number} bytes; a unit is probably missing, as in {number}{unit}"))
    }

    /// On a GPU of this many bytes. A part is rounded down to whole mebibytes, so that parts never add up to more.
    #[inline]
    pub fn bytes(self, gpu: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Millionths(part) => (gpu / MIB).saturating_mul(u64::from(part).min(MILLION)) / MILLION * MIB,
        }
    }

    /// Sizes of different kinds are compared on each of these GPUs, and with none they cannot be.
    fn is_within(self, most: Self, gpus: &[u64]) -> bool {
        match (self, most) {
            (Self::Bytes(own), Self::Bytes(most)) => own <= most,
            (Self::Millionths(own), Self::Millionths(most)) => own <= most,
            _ => !gpus.is_empty() && gpus.iter().all(|&gpu| self.bytes(gpu) <= most.bytes(gpu)),
        }
    }

    /// As [`Self::parse`] reads it back.
    pub fn exact(self) -> String {
        match self {
            Self::Bytes(bytes) => bytes.to_string(),
            Self::Millionths(_) => self.to_string(),
        }
    }

    fn to_word(size: Option<Self>) -> u64 {
        size.map_or(0, |size| match size {
            Self::Bytes(bytes) => 1 << 60 | bytes.min(AMOUNT),
            Self::Millionths(part) => 2 << 60 | u64::from(part),
        })
    }

    #[inline]
    fn from_word(word: u64) -> Option<Self> {
        match word >> 60 & 3 {
            1 => Some(Self::Bytes(word & AMOUNT)),
            2 => Some(Self::Millionths(word as u32)),
            _ => None,
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bytes(bytes) => ByteSize(bytes).fmt(to),
            Self::Millionths(part) => write!(to, "{}%", f64::from(part) / 1e4),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cap {
    pub size: Option<Size>,
    /// What the driver takes for the job counts too.
    pub strict: bool,
    /// What the operator has set, above which the job's user may not go.
    pub ceiling: Option<Size>,
    /// How often it has been changed.
    pub revision: u32,
}

impl Cap {
    pub fn new(size: Option<Size>, strict: bool) -> Self {
        Self { size, strict: strict || matches!(size, Some(Size::Millionths(_))), ceiling: None, revision: 0 }
    }

    /// After `cugate set JOB memory=TEXT`. `gpus` are the sizes of those that the job may be on.
    pub fn changed(self, text: &str, by_operator: bool, gpus: &[u64]) -> Result<Self, String> {
        let removes = text.trim().is_empty() || text.trim().eq_ignore_ascii_case("none");
        let size = (!removes).then(|| Size::parse(text)).transpose().map_err(|error| error.to_string())?;
        let ceiling = if by_operator { size } else { self.ceiling };
        match ceiling.filter(|&most| !size.is_some_and(|size| size.is_within(most, gpus))) {
            Some(most) => Err(format!("the operator has capped this job at {most}; give that or less, or ask them")),
            None => Ok(Self { ceiling, revision: self.revision.saturating_add(1), ..Self::new(size, self.strict) }),
        }
    }

    /// All but the revision, for shared memory.
    pub fn to_words(self) -> [u64; 2] {
        [Size::to_word(self.size) | if self.strict { STRICT } else { 0 }, Size::to_word(self.ceiling)]
    }

    #[inline]
    pub fn from_words([size, ceiling]: [u64; 2], revision: u32) -> Self {
        Self { size: Size::from_word(size), strict: size & STRICT != 0, ceiling: Size::from_word(ceiling), revision }
    }
}

/// A GPU's memory as a job under a cap is to see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    pub total: u64,
    pub used: u64,
    pub free: u64,
}

impl View {
    /// `total` and `free` are the real GPU's.
    pub fn new(cap: u64, held: u64, total: u64, free: u64) -> Self {
        let total = total.min(cap);
        let used = held.min(total);
        Self { total, used, free: free.min(total - used) }
    }
}
