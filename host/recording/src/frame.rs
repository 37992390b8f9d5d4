//! The pieces of a file, each with its length and checksum.

use std::io::{self, ErrorKind, Read};

use cugate_core::Pairs;
use serde::{Deserialize, Serialize};

use crate::codec::Encoder;

/// The version follows it, in four bytes.
pub const MAGIC: &[u8] = b"\x89cugate\n";
pub const START: u64 = MAGIC.len() as u64 + 4;
pub const MAX_FRAME: usize = 16 << 20;

/// How a recording was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct About {
    /// The version of cugate.
    pub release: String,
    /// `run`, `serve` or `simulate`.
    pub command: String,
    /// The limits on the policy, as `--policy-limit` takes them.
    pub limits: Pairs,
    /// The bound on the file.
    pub size: u64,
}

/// What was recorded and is not in the file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Losses {
    pub inputs: u64,
    pub faults: u64,
    /// The first cause other than the bound.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StretchId {
    /// Tells the processes of a job apart.
    pub source: u64,
    pub serial: u64,
    /// How many inputs its instance had before it.
    pub before: u64,
}

impl StretchId {
    pub fn instance(&self) -> (u64, u64) {
        (self.source, self.serial)
    }
}

/// Whole steps of one stretch.
#[derive(Serialize, Deserialize)]
pub struct Block {
    pub stretch: StretchId,
    /// The bytes of the stretch before it.
    pub offset: u64,
    pub inputs: u64,
    /// Whether its last step is a fault.
    pub faulted: bool,
    /// The rest of its frame.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

#[derive(Deserialize)]
pub enum Frame {
    About(About),
    Block(Block),
    Losses(Losses),
    End,
    /// Of a kind that a later release added.
    Unknown,
}

/// `kind` is the place of the value's variant in [`Frame`].
fn framed(kind: u8, value: &impl Serialize, rest: &[u8]) -> Vec<u8> {
    let mut body = Encoder::default();
    body.put(&(kind, value));
    let body = [&body.bytes[..], rest].concat();
    [&(body.len() as u32).to_le_bytes()[..], &crc32fast::hash(&body).to_le_bytes(), &body].concat()
}

impl About {
    /// All that a file begins with.
    pub(crate) fn preamble(&self) -> Vec<u8> {
        [MAGIC, &crate::VERSION.to_le_bytes(), &framed(0, self, &[])].concat()
    }
}

impl Block {
    pub fn frame(&self) -> Vec<u8> {
        framed(1, self, &self.bytes)
    }
}

impl Losses {
    pub(crate) fn frame(&self) -> Vec<u8> {
        framed(2, self, &[])
    }
}

pub fn end() -> Vec<u8> {
    framed(3, &(), &[])
}

/// Gives the next frame and its length, or nothing at the end of the input and at a frame that is cut or damaged.
pub fn read(input: &mut impl Read) -> io::Result<Option<(Frame, u64)>> {
    let mut head = [[0; 4]; 2];
    match input.read_exact(head.as_flattened_mut()) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
        read => read?,
    }
    let [length, checksum] = head.map(u32::from_le_bytes);
    // A crash can leave zeros at the end of a file, and those would pass the checksum.
    if length == 0 || length as usize > MAX_FRAME {
        return Ok(None);
    }
    let mut body = Vec::with_capacity(length as usize);
    input.take(length.into()).read_to_end(&mut body)?;
    if body.len() < length as usize || crc32fast::hash(&body) != checksum {
        return Ok(None);
    }
    let frame = match postcard::take_from_bytes(&body) {
        Ok((Frame::Block(block), rest)) => Frame::Block(Block { bytes: rest.into(), ..block }),
        Ok((frame, _)) => frame,
        Err(_) => Frame::Unknown,
    };
    Ok(Some((frame, u64::from(length) + 8)))
}
