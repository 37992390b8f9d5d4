//! Reads a trace back, from a file or a pipe.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cugate_core::text;

use crate::decode::Decoder;
use crate::split::{MAX_EVENT, Splitter};
use crate::{Record, VERSION};

/// The most bytes of a trace that is read, which is about 60 million launches.
pub const MAX_SIZE: u64 = 16 << 30;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read the trace {}: {cause}; check the path", text::path(path))]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is not a cugate trace ({cause}); record one with `cugate run --trace FILE`", text::path(path))]
    NotATrace { path: PathBuf, cause: String },
    #[error(
        "{} is a trace of version {found}, and this cugate reads version {VERSION}; upgrade cugate",
        text::path(path)
    )]
    Version { path: PathBuf, found: u64 },
    #[error(
        "the trace {} is larger than the limit of {} GiB; record a shorter run, or take its start with `head -c`",
        text::path(path),
        MAX_SIZE >> 30
    )]
    TooLarge { path: PathBuf },
}

/// Gives a trace's records one at a time, in bounded memory. They come in the order in which they were written, which
/// is not that of their times. An event that was cut short reads as one dropped record, and one of an unknown kind is
/// passed over. Nothing follows an error.
pub struct Reader<'a> {
    /// For messages.
    path: PathBuf,
    splitter: Splitter<'a>,
    decoder: Decoder,
    /// Those that came before the version.
    early: VecDeque<Record>,
    limit: u64,
    failed: bool,
}

/// A file past [`MAX_SIZE`] is refused at once. The path may also lead to a pipe.
pub fn open(path: &Path) -> Result<File, ReadError> {
    let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
    let (size, file) = opened.map_err(|cause| ReadError::Io { path: path.into(), cause })?;
    if size > MAX_SIZE { Err(ReadError::TooLarge { path: path.into() }) } else { Ok(file) }
}

impl<'a> Reader<'a> {
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Self::new(open(path.as_ref())?, path)
    }

    /// Reads as far as the version. `path` names the input in errors.
    pub fn new(input: impl Read + 'a, path: impl AsRef<Path>) -> Result<Self, ReadError> {
        let path = path.as_ref();
        let unreadable = |cause| ReadError::Io { path: path.into(), cause };
        let alien = |cause: &str| ReadError::NotATrace { path: path.into(), cause: text::line(text::clip(cause, 200)) };
        let mut splitter = Splitter::new(input).map_err(unreadable)?;
        let (mut decoder, mut early) = (Decoder::default(), VecDeque::new());
        loop {
            match decoder.version {
                Some(VERSION) => break,
                Some(found) => return Err(ReadError::Version { path: path.into(), found }),
                None if splitter.consumed < MAX_EVENT as u64 && splitter.advance().map_err(unreadable)? => {}
                None => return Err(alien("it has no version")),
            }
            early.extend(decoder.decode(&splitter.text).map_err(|mistake| {
                let what = mistake.to_string();
                let what = what.rsplit_once(" at line ").map_or(&*what, |(what, _)| what);
                alien(&format!("{what} at line {}", splitter.line + mistake.line()))
            })?);
        }
        Ok(Self { path: path.into(), splitter, decoder, early, limit: MAX_SIZE, failed: false })
    }

    /// Why some records could not be written, as far as it has read.
    pub fn cut(&self) -> Option<&str> {
        self.decoder.cut.as_deref()
    }

    /// After the last record: false while the trace is being written, and if its `cugate` was killed.
    pub fn finished(&self) -> bool {
        self.splitter.closed
    }

    fn read_record(&mut self) -> Result<Option<Record>, ReadError> {
        while self.splitter.advance().map_err(|cause| ReadError::Io { path: self.path.clone(), cause })? {
            if self.splitter.consumed > self.limit {
                return Err(ReadError::TooLarge { path: self.path.clone() });
            }
            let lost = Some(Record::Dropped { at: self.decoder.latest, count: 1 });
            if let Some(record) = self.decoder.decode(&self.splitter.text).unwrap_or(lost) {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

impl Iterator for Reader<'_> {
    type Item = Result<Record, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.early.pop_front() {
            Some(record) => Some(Ok(record)),
            None if self.failed => None,
            None => self.read_record().inspect_err(|_| self.failed = true).transpose(),
        }
    }
}

/// A whole trace in memory. [`Reader`] documents the fields.
pub struct Trace {
    pub records: Vec<Record>,
    pub cut: Option<String>,
    pub finished: bool,
}

impl Trace {
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Self::collect(Reader::open(path)?)
    }

    pub fn collect(mut reader: Reader) -> Result<Self, ReadError> {
        let records = reader.by_ref().collect::<Result<_, _>>()?;
        Ok(Self { records, cut: reader.cut().map(Into::into), finished: reader.finished() })
    }
}

/// The records alone.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<Record>, ReadError> {
    Trace::read(path).map(|trace| trace.records)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_pipe_is_refused_once_it_passes_the_limit() {
        let header = crate::encode::header();
        for (start, filler) in [(header.clone(), b'\n'), (header.clone(), b'x'), (header.replace('\n', ""), b' ')] {
            let mut reader = Reader::new(start.as_bytes().chain(io::repeat(filler)), "pipe").unwrap();
            reader.limit = 100_000;
            assert!(matches!(reader.last(), Some(Err(ReadError::TooLarge { .. }))));
        }
    }
}
