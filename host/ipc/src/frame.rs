//! Messages on a byte stream: a little-endian `u32` length, then postcard.

use std::io::{self, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest message that the arbiter accepts.
pub const MAX_TO_ARBITER: usize = 64 << 10;
/// The largest that it sends, which is a status.
pub const MAX_FROM_ARBITER: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a message of {0} bytes is too long")]
    TooLong(usize),
    #[error("a message is malformed: {0}")]
    Malformed(#[from] postcard::Error),
}

pub fn encode(message: &impl Serialize, buffer: &mut Vec<u8>) {
    let start = buffer.len();
    buffer.extend([0; 4]);
    // Only a path that is not UTF-8 fails, and the receiver then finds the message malformed.
    let _ = postcard::to_io(message, &mut *buffer);
    let length = (buffer.len() - start - 4) as u32;
    buffer[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Takes one whole message's bytes off the front, if they are all there.
pub fn split<'a>(bytes: &mut &'a [u8], limit: usize) -> Result<Option<&'a [u8]>, Error> {
    let Some((header, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let Some((body, rest)) = rest.split_at_checked(length(*header, limit)?) else { return Ok(None) };
    *bytes = rest;
    Ok(Some(body))
}

/// Decodes the start of a message's bytes.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    Ok(postcard::from_bytes(body)?)
}

/// Waits for one message from the arbiter.
pub fn read<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut header = [0; 4];
    stream.read_exact(&mut header)?;
    let mut body = vec![0; length(header, MAX_FROM_ARBITER).map_err(io::Error::other)?];
    stream.read_exact(&mut body)?;
    decode(&body).map_err(io::Error::other)
}

fn length(header: [u8; 4], limit: usize) -> Result<usize, Error> {
    let length = u32::from_le_bytes(header) as usize;
    if length > limit { Err(Error::TooLong(length)) } else { Ok(length) }
}
