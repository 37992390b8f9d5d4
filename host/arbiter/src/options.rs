//! What an arbiter is started with.

use std::path::PathBuf;

use cugate_core::{Pairs, Rules};
use cugate_wasm::{Loader, Source};

use crate::access::Access;

#[derive(Clone)]
pub struct Options {
    pub policy: Source,
    pub settings: Pairs,
    pub loader: Loader,
    pub rules: Rules,
    pub access: Access,
    pub trace: Option<PathBuf>,
    /// Started by `cugate run`: it leaves when idle, and makes way for `cugate serve`.
    pub automatic: bool,
}
