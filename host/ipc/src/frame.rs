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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::message::{Command, Hello, PROTOCOL, Reply, Report, Role};

    fn encoded(message: &impl Serialize) -> Vec<u8> {
        let mut bytes = Vec::new();
        encode(message, &mut bytes);
        bytes
    }

    fn reports() -> impl Strategy<Value = Vec<Report>> {
        let report = prop_oneof![
            any::<u32>().prop_map(Report::Busy),
            any::<u64>().prop_map(Report::Memory),
            (".{0,8}", ".{0,200}").prop_map(|(key, value)| Report::Hint { key, value }),
        ];
        prop::collection::vec(report, 0..12)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn messages_survive_a_stream_that_is_cut_anywhere(sent in reports(), cuts in prop::collection::vec(1..40usize, 1..20)) {
            let mut stream = Vec::new();
            sent.iter().for_each(|report| encode(report, &mut stream));
            let (mut to_come, mut unread, mut received) = (&stream[..], Vec::new(), Vec::<Report>::new());
            for cut in cuts.into_iter().cycle().take(stream.len()) {
                unread.extend(to_come.split_off(..cut.min(to_come.len())).unwrap());
                let mut rest = &unread[..];
                while let Some(body) = split(&mut rest, MAX_TO_ARBITER).unwrap() {
                    received.push(decode(body).unwrap());
                }
                unread = rest.to_vec();
            }
            prop_assert_eq!((received, unread), (sent, Vec::new()));
        }

        #[test]
        fn a_message_that_ends_early_is_an_error(sent in reports(), cut: prop::sample::Index) {
            let bytes = encoded(&sent);
            prop_assert_eq!(read::<Vec<Report>>(&mut &bytes[..]).unwrap(), sent);
            let short = read::<Vec<Report>>(&mut &bytes[..cut.index(bytes.len())]);
            prop_assert_eq!(short.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
            let body = &bytes[4..];
            prop_assert!(decode::<Vec<Report>>(&body[..cut.index(body.len())]).is_err());
        }
    }

    #[test]
    fn a_length_over_the_limit_is_refused_before_its_body_comes() {
        assert!(matches!(split(&mut &8u32.to_le_bytes()[..], 8), Ok(None)));
        assert!(matches!(split(&mut &9u32.to_le_bytes()[..], 8), Err(Error::TooLong(9))));
        assert!(read::<Reply>(&mut &u32::MAX.to_le_bytes()[..]).unwrap_err().to_string().contains("too long"));
    }

    #[test]
    fn any_release_can_read_the_protocol_and_a_refusal() {
        let hello = encoded(&Hello::from(Role::Command(Command::Status)));
        assert_eq!(decode::<u32>(&hello[4..]).unwrap(), PROTOCOL);
        assert_eq!(encoded(&Reply::Refused("no".into())), b"\x04\0\0\0\0\x02no");
    }
}
