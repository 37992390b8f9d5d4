//! GPU time by weight: all jobs are one class, which takes turns.

use cugate_sdk::parts::*;
use cugate_sdk::*;

struct Fair;

impl Policy for Fair {
    const NAME: &str = "fair";
    const ABOUT: &str = "Divides GPU time by weight, and gives what one job leaves to the others";

    fn new(_: &Setup) -> Result<Self, String> {
        Ok(Self)
    }
}

impl Ranking for Fair {
    const TUNING: &[Setting] =
        &[Setting::new("turn", "8ms", "How long a job runs before the next is chosen"), WELL_USED];

    fn tuning(setup: &Setup) -> Result<Tuning, String> {
        let well_used = setup.fraction("well-used")?;
        match setup.duration("turn")? {
            ..MILLISECOND => Err("turn: GPU time is reported about once a millisecond; give 1ms or more".into()),
            turn => Ok(Tuning { turn, mps_turn: turn, well_used, ..Tuning::default() }),
        }
    }

    fn rank(&mut self, _: &JobState) -> Rank {
        0
    }
}

export!(Ranked<Fair>);
