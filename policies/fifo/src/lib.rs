//! One queue on the GPU at a time, in the order in which launches arrive.

use cugate_sdk::parts::*;
use cugate_sdk::*;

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
}

export!(Admission<Fifo>);
