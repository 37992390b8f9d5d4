"""The settings of `Ranks`."""

from dataclasses import dataclass
from typing import ClassVar

from .._world import Setting
from ..parse import MILLISECOND
from ..records import Setup


@dataclass
class Tuning:
    """How classes share the GPU. In the default there are no turns, no lingering and no minimum share."""

    SETTINGS: ClassVar[tuple[Setting, ...]] = (
        Setting("turn", "10ms", "How long each job of a gated class runs alone; 0 runs them together"),
        Setting("mps-turn", "0", "The same under MPS, where jobs gain by running together"),
        Setting("well-used", "75%", "A job that keeps the GPU less busy than this in its turns runs beside the next"),
        Setting("linger", "300us", "How long to wait for a job whose work usually resumes that soon; 0 never waits"),
        Setting("min-share", "5%", "The GPU time left to starved lower classes"),
        Setting("period", "1s", "The minimum share comes in one piece this often"),
    )
    """One for each field, with the fallbacks of the bundled `priority`."""

    turn: int = 0
    mps_turn: int = 0
    well_used: float = 0
    linger: int = 0
    min_share: float = 0
    period: int = 0

    @staticmethod
    def read(setup: Setup) -> "Tuning":
        """Reads `SETTINGS`."""
        turn, mps_turn, linger, period = map(setup.duration, ("turn", "mps-turn", "linger", "period"))
        well_used, min_share = setup.fraction("well-used"), setup.fraction("min-share")
        for key, length in ("turn", turn), ("mps-turn", mps_turn):
            if 0 < length < MILLISECOND:
                raise ValueError(f"{key}: give 1ms or more, or 0 for no turns")
        if min_share > 0.5:
            raise ValueError("min-share: a lower class cannot come first; give at most 50%")
        if period < 10 * MILLISECOND:
            raise ValueError("period: give 10ms or more")
        return Tuning(turn, mps_turn, well_used, linger, min_share, period)
