"""Run these with `python3 -m unittest`, or pytest. sdk/cugate_sdk/testing has all that a test can do and see."""

import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "sdk"))

from cugate_sdk import MILLISECOND, Mode
from cugate_sdk.testing import FakeHost
from policy import Turns


class TurnsTest(unittest.TestCase):
    def test_a_job_that_wakes_goes_first(self) -> None:
        fake = FakeHost(Turns)
        train, serve = fake.join("train"), fake.join("serve")
        fake.busy(train)
        fake.busy(serve)
        self.assertEqual((fake.mode(serve), fake.mode(train)), (Mode.GATED, Mode.CLOSED))
        fake.idle(serve)
        self.assertEqual(fake.mode(train), Mode.GATED)

    def test_busy_jobs_take_turns_of_one_slice(self) -> None:
        fake = FakeHost(Turns, {"slice": "4ms"})
        first, second = fake.join("first"), fake.join("second")
        fake.busy(first)
        fake.busy(second)
        fake.run(80 * MILLISECOND)
        self.assertEqual((fake.gpu_time(first), fake.gpu_time(second)), (40 * MILLISECOND, 40 * MILLISECOND))
        self.assertEqual(fake.longest_wait(first), 4 * MILLISECOND)

    def test_a_slice_needs_a_unit(self) -> None:
        with self.assertRaisesRegex(ValueError, "not a duration"):
            FakeHost(Turns, {"slice": "4"})
