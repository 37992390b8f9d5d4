//! A recording's file. Blocks are appended until it reaches its bound, and then a thinned copy takes its place.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cugate_core::text::clip;
use cugate_trace::{FileKind, Keep};
use rustc_hash::FxHashMap;

use crate::frame::{self, About, Block, Frame, Losses, MAGIC, MAX_FRAME, START, StretchId};
use crate::thinning::{self, Stored};

pub const RECORDING: FileKind = FileKind { name: "recording", is_worth_keeping };
const MAX_CAUSE: usize = 200;
/// Left free for the last two frames.
const ENDING: u64 = MAX_CAUSE as u64 + 64;
/// Thinning reads the whole file, so after a failure it is not tried again for this long.
const PAUSE: Duration = Duration::from_secs(10);

fn has_at(file: &File, bytes: &[u8], offset: u64) -> bool {
    let mut found = vec![0; bytes.len()];
    file.read_exact_at(&mut found, offset).is_ok() && found == bytes
}

fn frames(file: &File) -> io::Result<impl Iterator<Item = io::Result<Frame>>> {
    let mut input = BufReader::with_capacity(256 << 10, file);
    input.seek(SeekFrom::Start(START))?;
    Ok(std::iter::from_fn(move || frame::read(&mut input).map(|read| Some(read?.0)).transpose()))
}

fn is_worth_keeping(file: &File, keep: Keep) -> io::Result<bool> {
    let (end, length) = (frame::end(), file.metadata()?.len());
    let is_finished = has_at(file, &end, length.saturating_sub(end.len() as u64));
    if !has_at(file, MAGIC, 0) || keep == Keep::Unfinished && is_finished {
        return Ok(false);
    }
    let is_later = !has_at(file, &crate::VERSION.to_le_bytes(), MAGIC.len() as u64);
    Ok(is_later || frames(file)?.any(|frame| !matches!(frame, Ok(Frame::About(_) | Frame::Losses(_) | Frame::End))))
}

pub struct Store {
    /// With no link in it.
    path: PathBuf,
    /// It holds the reservation's lock.
    file: File,
    length: u64,
    about: About,
    stretches: FxHashMap<StretchId, Stored>,
    blocks: u64,
    pub losses: Losses,
    /// When thinning last failed, and why.
    hindrance: Option<(Instant, ErrorKind)>,
    pub thinnings: u64,
}

/// Opens an empty file or an earlier recording, and changes neither. `locked` is the file if it is open already.
pub fn open(path: &Path, locked: Option<File>) -> io::Result<File> {
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return Err(io::Error::new(ErrorKind::InvalidInput, "a recording must be a regular file"));
    }
    let file = locked.map_or_else(|| File::options().read(true).append(true).create(true).open(path), Ok)?;
    if file.metadata()?.len() > 0 && !has_at(&file, MAGIC, 0) {
        return Err(io::Error::new(ErrorKind::AlreadyExists, "the file exists and is not a recording"));
    }
    Ok(file)
}

impl Store {
    /// Starts a recording in a file that [`open`] gave.
    pub fn create(path: &Path, file: File, about: About) -> io::Result<Self> {
        file.set_len(0)?;
        let (path, preamble, (stretches, losses)) = (path.canonicalize()?, about.preamble(), Default::default());
        let mut store =
            Self { path, file, length: 0, about, stretches, blocks: 0, losses, hindrance: None, thinnings: 0 };
        store.write(&preamble).map(|()| store)
    }

    /// All or nothing, so that later frames can still be read.
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes).inspect_err(|_| drop(self.file.set_len(self.length)))?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    pub fn note_failure(&mut self, cause: &io::Error) {
        self.losses.failure.get_or_insert_with(|| clip(&cause.to_string(), MAX_CAUSE).into());
    }

    /// A block that is not stored counts as lost.
    pub fn append(&mut self, block: &Block) -> io::Result<()> {
        let stored = self.try_append(block);
        if !matches!(stored, Ok(true)) {
            self.losses.inputs += block.inputs;
            self.losses.faults += u64::from(block.faulted);
        }
        stored.map(drop)
    }

    fn try_append(&mut self, block: &Block) -> io::Result<bool> {
        let frame = block.frame();
        let size = frame.len() as u64;
        let follows = |store: &Self| store.stretches.get(&block.stretch).map_or(0, |it| it.next) == block.offset;
        let fits = |store: &Self| store.length + size + ENDING <= store.about.size;
        if !follows(self) || size > (self.about.size / 5).min(MAX_FRAME as u64) {
            return Ok(false);
        }
        if !fits(self) {
            if let Some((_, kind)) = self.hindrance.filter(|(at, _)| at.elapsed() < PAUSE) {
                return Err(kind.into());
            }
            self.thin().inspect_err(|error| self.hindrance = Some((Instant::now(), error.kind())))?;
            if !follows(self) || !fits(self) {
                return Ok(false);
            }
        }
        self.write(&frame)?;
        self.blocks += 1;
        let stored = self.stretches.entry(block.stretch).or_insert(Stored { opened: self.blocks, ..Stored::default() });
        stored.size += size;
        stored.next += block.bytes.len() as u64;
        stored.inputs += block.inputs;
        (stored.faulted, stored.touched) = (block.faulted, self.blocks);
        Ok(true)
    }

    fn thin(&mut self) -> io::Result<()> {
        let (kept, mut losses) = (thinning::select(&self.stretches, self.about.size), self.losses.clone());
        for (_, stored) in self.stretches.iter().filter(|(id, _)| !kept.contains(id)) {
            losses.inputs += stored.inputs;
            losses.faults += u64::from(stored.faulted);
        }
        let (own, folder) = (self.file.metadata()?, self.path.parent().unwrap_or(&self.path));
        let copy = tempfile::Builder::new().prefix(".cugate-recording").append(true).tempfile_in(folder)?;
        copy.as_file().set_permissions(own.permissions())?;
        let _ = copy.as_file().try_lock();
        let mut output = BufWriter::with_capacity(256 << 10, copy.as_file());
        output.write_all(&[self.about.preamble(), losses.frame()].concat())?;
        for frame in frames(&self.file)? {
            match frame? {
                Frame::Block(block) if kept.contains(&block.stretch) => output.write_all(&block.frame())?,
                _ => {}
            }
        }
        output.flush()?;
        drop(output);
        let length = copy.as_file().metadata()?.len();
        // The user may have moved the file away, and put another in its place.
        let is_there = fs::metadata(&self.path).is_ok_and(|there| (there.dev(), there.ino()) == (own.dev(), own.ino()));
        self.file = if is_there { copy.persist(&self.path) } else { copy.persist_noclobber(&self.path) }?;
        (self.length, self.losses, self.thinnings) = (length, losses, self.thinnings + 1);
        self.stretches.retain(|id, _| kept.contains(id));
        Ok(())
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.write(&[self.losses.frame(), frame::end()].concat())
    }
}
