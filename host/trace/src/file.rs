//! The life of a trace's file: started, marked as cut, finished and set aside. None of that touches another kind of
//! file.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use crate::encode;
use crate::reservation::{FileKind, Keep, Reservation};

const END: &[u8] = b"\n]\n";
/// The blank line after the header. It is room for saying that the trace is cut, when the file can no longer grow.
const NOTE: usize = 256;
/// The first event lies within this many bytes, however a JSON tool has laid it out.
const HEAD: usize = 1024;

fn start_length() -> u64 {
    (encode::header().len() + NOTE) as u64
}

fn read_up_to(file: &File, bytes: usize, offset: u64) -> io::Result<Vec<u8>> {
    let mut part = vec![0; bytes];
    let length = file.read_at(&mut part, offset)?;
    part.truncate(length);
    Ok(part)
}

fn is_trace(file: &File) -> io::Result<bool> {
    let head: String = read_up_to(file, HEAD, 0)?.into_iter().filter(u8::is_ascii_graphic).map(char::from).collect();
    Ok(head.starts_with("[{") && head.contains(r#""cugate_trace":"#))
}

fn other_kind() -> io::Error {
    io::Error::new(ErrorKind::AlreadyExists, "the file exists and is not a trace")
}

/// Opens a trace for reading and for what `options` add.
pub fn open(path: &Path, options: &mut fs::OpenOptions) -> io::Result<File> {
    let file = options.read(true).open(path)?;
    if is_trace(&file)? { Ok(file) } else { Err(other_kind()) }
}

/// Starts a trace, in place of an empty file or an earlier trace.
pub fn create(path: &Path) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return Err(io::Error::new(ErrorKind::InvalidInput, "a trace must be a regular file"));
    }
    let mut file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    if file.metadata()?.len() > 0 && !is_trace(&file)? {
        return Err(other_kind());
    }
    file.set_len(0)?;
    // Half a header would be another kind of file the next time.
    file.write_all(format!("{}{:NOTE$}", encode::header(), "\n").as_bytes()).inspect_err(|_| drop(file.set_len(0)))
}

pub fn is_finished(file: &File) -> io::Result<bool> {
    Ok(read_up_to(file, END.len(), file.metadata()?.len().saturating_sub(END.len() as u64))? == END)
}

/// Whether the trace has been marked as cut.
fn is_cut(file: &File) -> io::Result<bool> {
    let header = encode::header();
    let start = read_up_to(file, header.len() + NOTE, 0)?;
    Ok(!start.strip_prefix(header.as_bytes()).ok_or_else(other_kind)?.trim_ascii().is_empty())
}

fn write_note(file: &File, cause: &str) -> io::Result<()> {
    if is_cut(file)? {
        return Ok(());
    }
    let note = Some(encode::cut(cause)).filter(|note| note.len() <= NOTE).unwrap_or_else(|| encode::cut("unknown"));
    file.write_all_at(note.as_bytes(), encode::header().len() as u64)
}

/// Says in the trace that records could not be written. The first cause stays.
pub fn mark_cut(path: impl AsRef<Path>, cause: &str) -> io::Result<()> {
    write_note(&open(path.as_ref(), File::options().write(true))?, cause)
}

/// Makes the trace strict JSON, once its writers have flushed: blanks any line that a kill or a full disk cut short,
/// and closes the array. Says whether the trace is cut.
pub fn finish(path: impl AsRef<Path>) -> io::Result<bool> {
    close(path.as_ref())?;
    is_cut(&File::open(path)?)
}

/// If the file cannot grow, its last line makes room for the end, and this gives the cause.
pub fn close(path: &Path) -> io::Result<Option<io::Error>> {
    let file = open(path, File::options().write(true))?;
    if is_finished(&file)? {
        return Ok(None);
    }
    let last_line = blank_broken_lines(&file)?;
    let Err(cause) = File::options().append(true).open(path)?.write_all(END) else { return Ok(None) };
    write_note(&file, &cause.to_string())?;
    let Some(end) = last_line else { return Err(cause) };
    file.write_all_at(END, end)?;
    file.set_len(end + END.len() as u64)?;
    Ok(Some(cause))
}

/// Gives the offset of the line break before the last line that has room for [`END`].
fn blank_broken_lines(file: &File) -> io::Result<Option<u64>> {
    let (mut reader, mut line, mut last) = (BufReader::with_capacity(256 << 10, file), Vec::new(), None);
    let mut offset = reader.seek(SeekFrom::Start(start_length()))?;
    while reader.read_until(b'\n', &mut line)? > 0 {
        if line.strip_prefix(b",").is_some_and(|event| serde_json::from_slice::<IgnoredAny>(event).is_err()) {
            write_note(file, "a write was interrupted")?;
            file.write_all_at(&b" ".repeat(line.trim_ascii_end().len()), offset)?;
        }
        if line.len() >= END.len() {
            last = Some(offset - 1);
        }
        offset += line.len() as u64;
        line.clear();
    }
    Ok(last)
}

const TRACE: FileKind = FileKind { name: "trace", is_worth_keeping };

/// As [`FileKind::reserve`].
pub fn reserve(path: &Path, keep: Keep) -> io::Result<Reservation> {
    TRACE.reserve(path, keep)
}

/// As [`FileKind::set_aside`].
pub fn set_aside(path: impl AsRef<Path>, keep: Keep) -> io::Result<Option<PathBuf>> {
    TRACE.set_aside(path.as_ref(), keep)
}

fn is_worth_keeping(file: &File, keep: Keep) -> io::Result<bool> {
    let has_records = file.metadata()?.len() > start_length() + END.len() as u64;
    Ok(has_records && is_trace(file)? && (keep == Keep::All || !is_closed(file)?))
}

/// Unlike [`is_finished`], it also holds once a JSON tool has saved the trace again.
fn is_closed(file: &File) -> io::Result<bool> {
    let tail = read_up_to(file, 16, file.metadata()?.len().saturating_sub(16))?;
    Ok(tail.into_iter().filter(u8::is_ascii_graphic).collect::<Vec<_>>().ends_with(b"}]") || is_finished(file)?)
}
