//! A trace that can be read again, even if it comes from a pipe.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cugate_core::text;
use cugate_trace::{Reader, Record};

pub struct Input {
    path: PathBuf,
    /// The trace, or the copy of what a pipe gave.
    file: File,
    /// Until it has been read.
    pipe: Option<File>,
    /// Every reading stops here, though the trace may still be growing.
    length: u64,
    /// Why some records could not be written. Like `finished`, it is known after one reading.
    pub cut: Option<String>,
    pub finished: bool,
}

struct Copying<'a> {
    pipe: File,
    copy: &'a File,
}

const NO_COPY: &str = "a pipe needs a copy in the temporary folder; set TMPDIR to one with room, or give a file";

impl Read for Copying<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.pipe.read(buffer)?;
        self.copy.write_all(&buffer[..length]).map_err(|cause| io::Error::other(format!("{cause}: {NO_COPY}")))?;
        Ok(length)
    }
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let file = cugate_trace::open(path)?;
        let metadata = file.metadata().with_context(|| text::path(path))?;
        let (file, pipe) = match metadata.is_file() {
            true => (file, None),
            false => (tempfile::tempfile().context(NO_COPY)?, Some(file)),
        };
        Ok(Self { path: path.into(), file, pipe, length: metadata.len(), cut: None, finished: false })
    }

    /// Gives every record, in the order in which they were written.
    pub fn read(&mut self, mut take: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let mut file = &self.file;
        file.rewind()?;
        let mut reader = match self.pipe.take() {
            Some(pipe) => Reader::new(Copying { pipe, copy: file }, &self.path),
            None => Reader::new(file.take(self.length), &self.path),
        }?;
        reader.try_for_each(|record| take(record?))?;
        (self.cut, self.finished) = (reader.cut().map(Into::into), reader.finished());
        self.length = file.stream_position()?;
        Ok(())
    }
}
