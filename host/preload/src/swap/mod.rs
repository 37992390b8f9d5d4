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
mod rest;
pub mod room;
mod store;
pub mod tenant;
pub mod tenants;
mod transfer;
mod turnstile;
