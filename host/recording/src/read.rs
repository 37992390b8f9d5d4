//! Opens a recording. Only the places of its blocks stay in memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::Path;

use crate::codec::Decoder;
use crate::frame::{self, About, Block, Frame, Losses, MAGIC, START};
use crate::input::{Answer, Head, Input, Step};
use crate::{SIZES, VERSION};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}; give a file that `--record` wrote")]
    Io(#[from] io::Error),
    #[error("it is not a recording; give a file that `--record` wrote, and not a trace")]
    Foreign,
    #[error("it is empty, or cut within its first bytes; copy it again, or record again")]
    Cut,
    #[error("it has version {0}, and this release reads version {VERSION}; upgrade cugate")]
    Version(u32),
    #[error("it has an input that this release does not know; upgrade cugate")]
    Unknown,
    #[error("it is over {} GiB, which no recording is; give a file that `--record` wrote", SIZES.end() >> 30)]
    Oversized,
    #[error("cannot keep a copy of what the pipe gave: {0}; save it as a file, or set TMPDIR")]
    Copy(io::Error),
}

/// Inputs of one instance with no gap between them.
#[derive(Debug)]
pub struct Part {
    /// How many inputs the instance had before it.
    pub before: u64,
    pub inputs: u64,
    /// Whether its last input is a fault.
    pub faulted: bool,
    blocks: Vec<u64>,
}

impl Part {
    /// Whether it goes back to the instance's start. Any other begins with a briefing.
    pub fn is_exact(&self) -> bool {
        self.before == 0
    }
}

#[derive(Debug)]
pub struct Instance {
    pub head: Head,
    pub parts: Vec<Part>,
    /// The stretch that is being read, by the inputs before it, and the offset of its next block.
    expected: (u64, u64),
}

impl Instance {
    fn add(&mut self, block: &Block, place: u64) {
        let before = block.stretch.before;
        if block.offset > 0 && self.expected != (before, block.offset) {
            return;
        }
        if block.offset == 0 && self.parts.last().is_none_or(|part| part.before.saturating_add(part.inputs) != before) {
            self.parts.push(Part { before, inputs: 0, faulted: false, blocks: Vec::new() });
        }
        let Some(part) = self.parts.last_mut() else { return };
        (part.inputs, part.faulted) = (part.inputs.saturating_add(block.inputs), block.faulted);
        part.blocks.push(place);
        self.expected = (before, block.offset + block.bytes.len() as u64);
    }
}

#[derive(Debug)]
pub struct Recording {
    file: File,
    pub about: About,
    pub losses: Losses,
    /// Whether its writer came to the end, and all of that can be read.
    pub finished: bool,
    /// Process by process, in the order in which they began.
    pub instances: Vec<Instance>,
}

/// Checks the start of the input, and gives a file with the rest and where that begins.
fn seekable(mut input: File) -> Result<(File, u64), ReadError> {
    let mut start = Vec::new();
    (&input).take(START).read_to_end(&mut start)?;
    match start.strip_prefix(MAGIC).and_then(|version| version.try_into().ok()).map(u32::from_le_bytes) {
        None if MAGIC.iter().zip(&start).all(|(expected, found)| expected == found) => return Err(ReadError::Cut),
        None => return Err(ReadError::Foreign),
        Some(VERSION) => {}
        Some(other) => return Err(ReadError::Version(other)),
    }
    if !input.metadata()?.is_file() {
        let mut copy = tempfile::tempfile().map_err(ReadError::Copy)?;
        io::copy(&mut input.take(SIZES.end() + 1), &mut copy).map_err(ReadError::Copy)?;
        copy.rewind()?;
        input = copy;
    }
    let place = input.stream_position()?;
    if input.metadata()?.len() > *SIZES.end() { Err(ReadError::Oversized) } else { Ok((input, place)) }
}

impl Recording {
    /// A file that is cut or damaged opens up to there.
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        let (file, mut place) = seekable(File::open(path)?)?;
        let (mut about, mut losses, mut finished) = Default::default();
        let (mut input, mut instances) = (BufReader::with_capacity(256 << 10, &file), BTreeMap::new());
        while let Some((frame, length)) = frame::read(&mut input)? {
            match frame {
                Frame::About(read) => about = read,
                Frame::Losses(read) => losses = read,
                Frame::End => finished = true,
                Frame::Unknown => {}
                Frame::Block(block) => {
                    let id = block.stretch.instance();
                    if block.offset == 0 && !instances.contains_key(&id) {
                        let head = postcard::from_bytes(&block.bytes).map_err(|_| ReadError::Unknown)?;
                        instances.insert(id, Instance { head, parts: Vec::new(), expected: (0, 0) });
                    }
                    instances.get_mut(&id).into_iter().for_each(|instance| instance.add(&block, place));
                }
            }
            place += length;
        }
        Ok(Self { file, about, losses, finished, instances: instances.into_values().collect() })
    }

    /// Gives each step of a part until `visit` breaks. One that is not exact begins with `configure` and a briefing.
    pub fn play(&self, part: &Part, mut visit: impl FnMut(Step) -> ControlFlow<()>) -> Result<(), ReadError> {
        let (mut shapes, mut number, mut at) = (Vec::new(), part.before, 0u64);
        for place in &part.blocks {
            (&self.file).seek(SeekFrom::Start(*place))?;
            let Some((Frame::Block(block), _)) = frame::read(&mut &self.file)? else {
                return Err(io::Error::other("it changed while it was read").into());
            };
            let (mut from, mut briefing) = (Decoder { rest: &block.bytes, shapes: &mut shapes }, Vec::new());
            if block.offset == 0 {
                from.shapes.clear();
                at = 0;
                let inputs = read_opening(&mut from).ok_or(ReadError::Unknown)?;
                if number == part.before && !part.is_exact() {
                    briefing.extend([Input::Configure].into_iter().chain(inputs));
                }
            }
            while !from.rest.is_empty() {
                let (passed, input, answer) = read_step(&mut from).ok_or(ReadError::Unknown)?;
                (at, number) = (at.wrapping_add(passed), number.saturating_add(1));
                let steps = briefing.drain(..).map(|input| Step { at, input, recorded: None });
                let step = Step { at, input, recorded: Some((number, answer)) };
                if steps.chain([step]).try_for_each(&mut visit).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

/// Gives the briefing.
fn read_opening(from: &mut Decoder) -> Option<Vec<Input>> {
    from.get::<Head>()?;
    (0..from.get::<usize>()?).map(|_| from.get_input()).collect()
}

fn read_step(from: &mut Decoder) -> Option<(u64, Input, Answer)> {
    Some((from.get()?, from.get_input()?, from.get()?))
}
