//! Appends records to a trace file.

use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use cugate_core::text;

use crate::encode::Encoder;
use crate::{Record, file};

/// Bytes that are formatted before they are written.
const CHUNK: usize = 256 << 10;
/// The most text that waiting records hold between them.
const MAX_TEXT: usize = 32 << 20;

#[derive(Default)]
struct Pending {
    records: Vec<Record>,
    text: usize,
    dropped: u64,
}

/// Gathers records in memory until it is flushed. It starts no thread, and holds no descriptor between
/// flushes, since the application may close or reuse any.
pub struct Writer {
    path: PathBuf,
    pending: Mutex<Pending>,
    /// Held for the whole of a flush, which keeps records in order.
    encoder: Mutex<Encoder>,
    /// Why records were first lost in a flush.
    failure: OnceLock<io::Error>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Writer {
    /// Records past this many between two flushes are dropped, and counted in the trace.
    pub const CAPACITY: usize = 65_536;

    /// Starts a new trace, in place of an empty file or an earlier trace. Any other file is refused.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        file::create(path.as_ref())?;
        Self::append(path)
    }

    /// Adds to a trace that another process has created, and may be writing too.
    pub fn append(path: impl AsRef<Path>) -> io::Result<Self> {
        // The application may change its working folder.
        let (path, (pending, encoder, failure)) = (std::path::absolute(path)?, Default::default());
        let writer = Self { path, pending, encoder, failure };
        writer.open()?;
        Ok(writer)
    }

    fn open(&self) -> io::Result<File> {
        file::open(&self.path, File::options().append(true))
    }

    /// Never waits for I/O.
    pub fn write(&self, record: Record) {
        // The rare records that explain the others have room of their own.
        let rare = matches!(record, Record::Client { .. } | Record::Queue { .. } | Record::Api { .. });
        let (text, mut pending) = (own_text(&record), lock(&self.pending));
        let room = |most| if rare { most + most / 4 } else { most };
        if pending.records.len() < room(Self::CAPACITY) && pending.text + text <= room(MAX_TEXT) {
            pending.text += text;
            pending.records.push(record);
        } else {
            pending.dropped += 1;
        }
    }

    /// Appends what has gathered. If records cannot be written the trace is marked as cut, and they count as dropped
    /// in the next flush. Once the trace is finished, the run is over and nothing more is added.
    pub fn flush(&self) -> io::Result<()> {
        self.flush_with(&mut lock(&self.encoder))
    }

    /// Flushes and finishes a trace that has no other writer. It is an error if any flush has failed.
    pub fn finish(&self) -> io::Result<()> {
        let mut encoder = lock(&self.encoder);
        let _ = self.flush_with(&mut encoder);
        if let Some(failure) = self.failure.get() {
            // If it cannot be marked it stays unfinished, so that it does not look whole.
            let _ = file::mark_cut(&self.path, &failure.to_string()).and_then(|()| file::close(&self.path));
            return Err(copy(failure));
        }
        file::close(&self.path)?.map_or(Ok(()), Err)
    }

    fn flush_with(&self, encoder: &mut Encoder) -> io::Result<()> {
        let pending = mem::take(&mut *lock(&self.pending));
        if pending.records.is_empty() && pending.dropped == 0 {
            return Ok(());
        }
        let mut written = 0;
        self.append_all(encoder, &pending, &mut written).inspect_err(|error| {
            let _ = file::mark_cut(&self.path, &self.failure.get_or_init(|| copy(error)).to_string());
            // Names that it takes for written may not have been.
            *encoder = Encoder::default();
            lock(&self.pending).dropped += pending.dropped + (pending.records.len() - written) as u64;
        })
    }

    fn append_all(&self, encoder: &mut Encoder, pending: &Pending, written: &mut usize) -> io::Result<()> {
        let (mut file, mut text) = (self.open()?, String::new());
        if file::is_finished(&file)? {
            return Ok(());
        }
        for (index, record) in pending.records.iter().enumerate() {
            encoder.encode(&mut text, record).map_err(io::Error::other)?;
            if text.len() >= CHUNK {
                // One append of whole lines, so that those of other processes fall between them.
                file.write_all(text::json(&text).as_bytes())?;
                text.clear();
                *written = index + 1;
            }
        }
        if pending.dropped > 0 {
            let dropped = Record::Dropped { at: encoder.latest(), count: pending.dropped };
            encoder.encode(&mut text, &dropped).map_err(io::Error::other)?;
        }
        file.write_all(text::json(&text).as_bytes())
    }
}

fn copy(error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), error.to_string())
}

/// The bytes of text that only this record keeps alive.
fn own_text(record: &Record) -> usize {
    match record {
        Record::Work { shape, .. } if Arc::strong_count(shape) == 1 && Arc::strong_count(&shape.name) == 1 => {
            shape.name.len()
        }
        Record::Policy { text, .. } | Record::Api { name: text, .. } => text.len(),
        Record::Hint { key, value, .. } => key.len() + value.len(),
        Record::RequestBegan { opening, .. } => opening.name.len(),
        Record::Move { refusal, .. } => refusal.as_ref().map_or(0, String::len),
        _ => 0,
    }
}
