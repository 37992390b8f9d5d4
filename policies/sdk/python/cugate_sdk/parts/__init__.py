"""The machinery of the bundled policies, for yours.

| you decide | use | it brings |
| --- | --- | --- |
| the rank and weight of each job | `Ranking` | all of `Ranks`, with no hook to write |
| the same, in your own hooks | `Ranks` | classes, turns, credit and the minimum share |
| each job's mode | `Modes` | only safety from the watchdog, which the above have too |
| when something is due | `Timer`, `Alarms` | timers without tokens |

This is a whole policy, which runs the earliest deadline first and lets the other jobs take turns:

    @export
    class Earliest(Ranking):
        NAME = "earliest"

        def rank(self, job: JobState) -> float:
            return -math.inf if job.deadline is None else -job.deadline
"""

from .alarms import FIRST_TOKEN, Alarms, Timer
from .jobs import JobState, OpenRequest
from .modes import Modes
from .ranking import Ranking
from .ranks import Ranks
from .tuning import Tuning

__all__ = ["FIRST_TOKEN", "Alarms", "JobState", "Modes", "OpenRequest", "Ranking", "Ranks", "Timer", "Tuning"]
