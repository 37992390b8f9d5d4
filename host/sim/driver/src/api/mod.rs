//! The exported functions. A number after `@` is the CUDA version from which the resolver gives that
//! variant. Device pointers and handles are all `usize`.

mod array;
mod capture;
mod context;
mod copy;
mod decompress;
mod device;
mod event;
mod executable;
mod graph;
mod graph_memory;
mod green;
mod init;
mod launch;
mod memory;
mod memset;
mod module;
mod node;
mod pool;
mod stream;
mod virtual_memory;

use crate::arguments::{In, Out};
use crate::entry::{Call, Export};
use crate::error::*;
use crate::table::Handle;

const EXPORTS: &[&[Export]] = &[
    array::EXPORTS,
    capture::EXPORTS,
    context::EXPORTS,
    copy::EXPORTS,
    decompress::EXPORTS,
    device::EXPORTS,
    event::EXPORTS,
    executable::EXPORTS,
    graph::EXPORTS,
    graph_memory::EXPORTS,
    green::EXPORTS,
    init::EXPORTS,
    launch::EXPORTS,
    memory::EXPORTS,
    memset::EXPORTS,
    module::EXPORTS,
    node::EXPORTS,
    pool::EXPORTS,
    stream::EXPORTS,
    virtual_memory::EXPORTS,
];
