//! Schedules nothing.

use cugate_sdk::*;

struct Passthrough;

impl Policy for Passthrough {
    const NAME: &str = "passthrough";
    const ABOUT: &str = "Leaves everything open, so the GPU behaves as it does without cugate";

    fn new(_: &Setup) -> Result<Self, String> {
        Ok(Self)
    }
}

export!(Passthrough);
