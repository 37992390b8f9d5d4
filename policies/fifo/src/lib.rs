//! One queue on the GPU at a time, in the order in which launches arrive.

use cugate_sdk::*;
use policy_common::{Admission, Sizing, WHOLE_GPU};

struct Fifo;

impl Sizing for Fifo {
    const NAME: &str = "fifo";
    const ABOUT: &str = "Runs one queue at a time, in the order in which launches arrive";

    fn new(_: &Setup) -> Result<Self, String> {
        Ok(Self)
    }

    fn size(&self, _: &Launch) -> u64 {
        WHOLE_GPU
    }

    fn handicap(&self, _: u64) -> Nanos {
        0
    }

    fn depth(&self) -> Option<Nanos> {
        None
    }
}

export!(Admission<Fifo>);
