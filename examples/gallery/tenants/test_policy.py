"""Shares on the fake host. The scenarios have them on the simulated GPU."""

import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "sdk"))

from cugate_sdk import SECOND
from cugate_sdk.testing import FakeHost
from policy import Tenants


def busy(fake: FakeHost[Tenants], tenant: str, weight: int = 100, priority: int = 0) -> int:
    job = fake.join(tenant=tenant, weight=weight, priority=priority)
    fake.busy(job)
    return job


class TenantsTest(unittest.TestCase):
    def assert_shares(self, fake: FakeHost[Tenants], expected: dict[int, float]) -> None:
        before = {job: fake.gpu_time(job) for job in expected}
        fake.run(4 * SECOND)
        for job, share in expected.items():
            self.assertAlmostEqual((fake.gpu_time(job) - before[job]) / (4 * SECOND), share, delta=0.015)

    def test_what_a_job_leaves_goes_to_its_nearest_relatives(self) -> None:
        fake = FakeHost(Tenants)
        ads, speech = busy(fake, "product"), busy(fake, "research/speech")
        light, heavy = busy(fake, "research/vision"), busy(fake, "research/vision", weight=400)
        self.assert_shares(fake, {ads: 0.5, speech: 0.25, light: 0.05, heavy: 0.2})
        fake.idle(heavy)
        self.assert_shares(fake, {ads: 0.5, speech: 0.25, light: 0.25})
        fake.leave(light)
        self.assert_shares(fake, {ads: 0.5, speech: 0.5})
        fake.leave(ads)
        fake.idle(speech)
        self.assertEqual(fake.policy.tree, {})

    def test_a_job_gains_nothing_outside_its_tenant_by_its_own_word(self) -> None:
        fake = FakeHost(Tenants)
        team, greedy = busy(fake, "research/vision"), busy(fake, "research", weight=10_000, priority=9)
        strays = busy(fake, "", weight=10_000), busy(fake, "", weight=10_000)
        self.assert_shares(fake, {team: 0.25, greedy: 0.25, strays[0]: 0.25, strays[1]: 0.25})

    def test_the_operator_weighs_tenants_and_moves_jobs(self) -> None:
        fake = FakeHost(Tenants, {"weights": "research:300, research/vision:50"})
        ads, speech, vision = busy(fake, "product"), busy(fake, "research/speech"), busy(fake, "research/vision")
        self.assert_shares(fake, {ads: 0.25, speech: 0.5, vision: 0.25})
        fake.change(speech, tenant="product")
        self.assert_shares(fake, {ads: 0.125, speech: 0.125, vision: 0.75})

    def test_shares_hold_under_mps(self) -> None:
        fake = FakeHost(Tenants, mps=True)
        alone, first, second = busy(fake, "product"), busy(fake, "research"), busy(fake, "research")
        self.assert_shares(fake, {alone: 0.5, first: 0.25, second: 0.25})

    def test_a_bad_weight_is_named(self) -> None:
        for entry in "research", "300", "research:0", "research:1.5":
            with self.assertRaisesRegex(ValueError, f"weights: `{entry}` is not a tenant and a weight"):
                FakeHost(Tenants, {"weights": entry})
