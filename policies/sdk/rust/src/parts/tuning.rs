//! The settings of [`Ranks`](super::Ranks).

use crate::{MILLISECOND, Nanos, Setting, Setup};

/// The setting for [`Tuning::turn`].
pub const TURN: Setting =
    Setting::new("turn", "10ms", "How long each job of a lower class runs alone; 0 runs them together");
/// The setting for [`Tuning::mps_turn`].
pub const MPS_TURN: Setting = Setting::new("mps-turn", "0", "The same under MPS, where jobs gain by running together");
/// The setting for [`Tuning::well_used`].
pub const WELL_USED: Setting =
    Setting::new("well-used", "75%", "A job that keeps the GPU less busy than this in its turns runs beside the next");
/// The setting for [`Tuning::linger`].
pub const LINGER: Setting =
    Setting::new("linger", "300us", "How long to wait for a job whose work usually resumes that soon; 0 never waits");
/// The setting for [`Tuning::min_share`].
pub const MIN_SHARE: Setting = Setting::new("min-share", "5%", "The GPU time left to starved lower classes");
/// The setting for [`Tuning::period`].
pub const PERIOD: Setting = Setting::new("period", "1s", "The minimum share comes in one piece this often");

/// How classes share the GPU. In the default every field is zero: no turns, no lingering and no minimum share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    /// How long each member of a gated class runs alone. Zero runs them together.
    pub turn: Nanos,
    /// The same under MPS.
    pub mps_turn: Nanos,
    /// A member that keeps the GPU less busy than this in its turns, from 0 to 1, runs beside the next.
    pub well_used: f64,
    /// How long lower classes wait for an idle member whose work usually resumes that soon.
    pub linger: Nanos,
    /// The part of the time that is left to starved classes, from 0 to 0.5.
    pub min_share: f64,
    /// The minimum share comes in one piece this often.
    pub period: Nanos,
}

impl Tuning {
    /// One for each field, with the fallbacks of the bundled `priority`.
    pub const SETTINGS: [Setting; 6] = [TURN, MPS_TURN, WELL_USED, LINGER, MIN_SHARE, PERIOD];

    /// Reads [`Self::SETTINGS`].
    pub fn read(setup: &Setup) -> Result<Self, String> {
        let read_turn = |key| match setup.duration(key)? {
            1..MILLISECOND => Err(format!("{key}: give 1ms or more, or 0 for no turns")),
            turn => Ok(turn),
        };
        let (turn, mps_turn, linger) = (read_turn("turn")?, read_turn("mps-turn")?, setup.duration("linger")?);
        match (setup.fraction("min-share")?, setup.duration("period")?) {
            (0.51.., _) => Err("min-share: a lower class cannot come first; give at most 50%".into()),
            (_, period) if period < 10 * MILLISECOND => Err("period: give 10ms or more".into()),
            (min_share, period) => {
                Ok(Self { turn, mps_turn, well_used: setup.fraction("well-used")?, linger, min_share, period })
            }
        }
    }
}
