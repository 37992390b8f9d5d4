//! Device memory that can move to the host and back at the same addresses, and waiting for room on the card.

pub mod arena;
mod berths;
mod blocks;
pub mod chunk;
mod handles;
mod heap;
mod host;
mod mover;
mod pools;
mod ranges;
pub mod resident;
pub mod residents;
mod rest;
pub mod room;
mod store;
mod transfer;
mod turnstile;
