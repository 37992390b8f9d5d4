//! Gates inside CUDA graphs. A gated job launches a *twin* of its executable: the same work, with gates between.

pub mod allowance;
mod blueprint;
pub mod change;
pub mod executable;
pub mod objects;
mod order;
pub mod outline;
mod splice;
pub mod table;
pub mod thrift;
pub mod twin;
