//! Policies in OCI registries, in the CNCF layout for Wasm, and their signatures as cosign makes them.
//!
//! This is all of cugate's code for reaching other machines, and only the `cugate` binary links it.
#![forbid(unsafe_code)]

mod cache;
mod digest;
mod error;
mod keys;
mod layout;
mod login;
mod pull;
mod reference;
mod repository;
mod session;
mod signatures;
mod tls;
mod transport;

pub use cache::{Cache, Pulled};
pub use digest::Digest;
pub use error::{Error, Kind};
pub use keys::{PrivateKey, PublicKey};
pub use layout::{Cover, push};
pub use pull::{Demands, find, pull, pull_digest};
pub use reference::Reference;
pub use repository::{Progress, Repository};
pub use signatures::{sign, verify};
pub use transport::Network;
