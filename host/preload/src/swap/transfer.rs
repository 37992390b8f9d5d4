//! Copies chunks between the card and the host, and remaps them. At each step every chunk is whole in one place.

use cugate_core::residency::Direction;
use cugate_cuda::{EVENT_UNTIMED, Handle, INVALID_VALUE, OUT_OF_MEMORY, STREAM_NON_BLOCKING, Status};

use super::chunk::{Physical, Window, check};
use super::store::{ChunkId, Store};
use crate::graphs::objects::Object;

/// A chunk whose copy is in the stream.
struct Underway {
    chunk: ChunkId,
    /// Onto its memory on the card.
    window: Window,
    /// That memory, if it is new.
    arriving: Option<Physical>,
    copied: Object,
}

/// The chunks have berths, nothing is using them, and a context is current. It stops at the first failure.
pub fn transfer(store: &mut Store, chunks: &[ChunkId], direction: Direction) -> Result<(), Status> {
    let (driver, mut stream, mut underway) = (store.driver, 0, Vec::new());
    // SAFETY: it only fills the handle.
    check(unsafe { driver.stream_create(&mut stream, STREAM_NON_BLOCKING) })?;
    let begun =
        chunks.iter().try_for_each(|&chunk| begin(store, chunk, direction, stream).map(|copy| underway.push(copy)));
    // The driver remaps one while it copies the next.
    let mut underway = underway.into_iter();
    let ended = underway.try_for_each(|copy| end(store, copy));
    // SAFETY: the stream is ours. The windows that are left must outlast its copies.
    unsafe { [driver.stream_synchronize(stream), driver.stream_destroy(stream)] };
    drop(underway);
    ended.and(begun)
}

fn begin(store: &Store, id: ChunkId, direction: Direction, stream: Handle) -> Result<Underway, Status> {
    let (driver, chunk) = (store.driver, store.get(id).ok_or(INVALID_VALUE)?);
    let arrive = || Physical::create(driver, chunk.size, &chunk.properties);
    let arriving = (direction == Direction::In).then(arrive).transpose()?;
    let window = Window::open(arriving.as_ref().unwrap_or(chunk.backing()), chunk.size, store.device)?;
    let (card, host) = (window.address(), chunk.berth.as_ref().ok_or(INVALID_VALUE)?.window.address());
    let (to, from) = if direction == Direction::In { (card, host) } else { (host, card) };
    let copied = Object::event(driver, EVENT_UNTIMED).ok_or(OUT_OF_MEMORY)?;
    // SAFETY: both windows are this long, and outlast the copy. The stream and the event are ours.
    unsafe {
        check(driver.copy_on_device(to, from, chunk.size as usize, stream))?;
        check(driver.event_record(copied.handle, stream)).inspect_err(|_| _ = driver.stream_synchronize(stream))?;
    }
    Ok(Underway { chunk: id, window, arriving, copied })
}

fn end(store: &mut Store, Underway { chunk, window, arriving, copied }: Underway) -> Result<(), Status> {
    // SAFETY: the event is ours.
    check(unsafe { store.driver.event_synchronize(copied.handle) })?;
    drop(window);
    let switched = store.update(chunk, |chunk| {
        let berth = chunk.berth.as_ref().map(|berth| &berth.physical);
        chunk.remap(arriving.as_ref().or(berth).ok_or(INVALID_VALUE)?)?;
        chunk.on_card = arriving;
        Ok(())
    });
    switched.unwrap_or(Ok(()))
}
