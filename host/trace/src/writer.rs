//! Appends records to a trace file.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::mem;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cugate_core::text;
use serde::de::IgnoredAny;

use crate::Record;
use crate::encode::{self, Encoder};

/// Bytes that are formatted before they are written.
const CHUNK: usize = 256 << 10;
/// The most text that waiting records hold between them.
const MAX_TEXT: usize = 32 << 20;
const END: &[u8] = b"\n]\n";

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
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Writer {
    /// Records past this many between two flushes are dropped, and counted in the trace.
    pub const CAPACITY: usize = 65_536;

    /// Starts a new trace, in place of any file at `path`.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        if fs::metadata(&path).is_ok_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a trace must be a regular file"));
        }
        fs::write(&path, encode::header())?;
        Self::append(path)
    }

    /// Adds to a trace that another process has created, and may be writing too.
    pub fn append(path: impl AsRef<Path>) -> io::Result<Self> {
        // The application may change its working folder.
        let writer = Self { path: std::path::absolute(path)?, pending: Mutex::default(), encoder: Mutex::default() };
        writer.open()?;
        Ok(writer)
    }

    fn open(&self) -> io::Result<File> {
        File::options().read(true).append(true).open(&self.path)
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

    /// Appends what has gathered. Records that cannot be written count as dropped in the next flush.
    /// Once the trace is finished, the run is over and nothing more is added.
    pub fn flush(&self) -> io::Result<()> {
        let mut encoder = lock(&self.encoder);
        let pending = mem::take(&mut *lock(&self.pending));
        if pending.records.is_empty() && pending.dropped == 0 {
            return Ok(());
        }
        let mut written = 0;
        self.append_all(&mut encoder, &pending, &mut written).inspect_err(|_| {
            // Names that it takes for written may not have been.
            *encoder = Encoder::default();
            lock(&self.pending).dropped += pending.dropped + (pending.records.len() - written) as u64;
        })
    }

    fn append_all(&self, encoder: &mut Encoder, pending: &Pending, written: &mut usize) -> io::Result<()> {
        let (mut file, mut text) = (self.open()?, String::new());
        if is_finished(&file)? {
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

/// The bytes of text that only this record keeps alive.
fn own_text(record: &Record) -> usize {
    match record {
        Record::Work { shape, .. } if Arc::strong_count(shape) == 1 && Arc::strong_count(&shape.name) == 1 => {
            shape.name.len()
        }
        Record::Policy { text, .. } | Record::Api { name: text, .. } => text.len(),
        _ => 0,
    }
}

fn is_finished(file: &File) -> io::Result<bool> {
    let mut end = [0; END.len()];
    file.read_at(&mut end, file.metadata()?.len().saturating_sub(END.len() as u64))?;
    Ok(end == END)
}

/// Makes the trace strict JSON, once its writers have flushed: blanks any line that a kill or a full
/// disk cut short, and closes the array.
pub fn finish(path: impl AsRef<Path>) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(&path)?;
    if is_finished(&file)? {
        return Ok(());
    }
    let (mut reader, mut line, mut offset) = (BufReader::with_capacity(CHUNK, &file), Vec::new(), 0);
    while reader.read_until(b'\n', &mut line)? > 0 {
        if line.strip_prefix(b",").is_some_and(|event| serde_json::from_slice::<IgnoredAny>(event).is_err()) {
            file.write_all_at(&b" ".repeat(line.trim_ascii_end().len()), offset)?;
        }
        offset += line.len() as u64;
        line.clear();
    }
    File::options().append(true).open(path)?.write_all(END)
}
