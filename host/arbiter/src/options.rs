//! What an arbiter is started with.

use std::path::PathBuf;

use cugate_core::{Pairs, Rules};
use cugate_wasm::{Loader, Source};

use crate::access::Access;

#[derive(Clone)]
pub struct Options {
    /// Without one, it goes on with the stored choice.
    pub told: Option<Choice>,
    pub loader: Loader,
    pub rules: Rules,
    pub access: Access,
    pub trace: Option<PathBuf>,
    /// Started by `cugate run`: it leaves when idle, and makes way for `cugate serve`.
    pub automatic: bool,
    /// For `status` and `doctor`.
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub struct Choice {
    pub policy: Source,
    pub sha256: Option<String>,
    pub settings: Pairs,
}

impl Default for Choice {
    fn default() -> Self {
        Self { policy: Source::Bundled("priority".into()), sha256: None, settings: Pairs::new() }
    }
}
