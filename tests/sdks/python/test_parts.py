"""The parts, on the fake host."""

import math
import random
import unittest
from collections import Counter

from cugate_sdk import MICROSECOND, MILLISECOND, SECOND, Mode, Policy, Setting, host
from cugate_sdk.parts import Alarms, JobState, OpenRequest, Ranking
from cugate_sdk.testing import FakeHost

MS = MILLISECOND


class ByPriority(Ranking):
    NAME = "by-priority"

    def rank(self, job: JobState) -> float:
        return job.priority


class Earliest(Ranking):
    NAME = "earliest"

    def rank(self, job: JobState) -> float:
        return -math.inf if job.deadline is None else -job.deadline

    def request_served(self, request: OpenRequest) -> None:
        host.set_metric(request.name, request.served)


class ByTenant(Ranking):
    NAME = "by-tenant"

    def survey(self) -> bool:
        self.totals: Counter[str] = Counter()
        for job in self.jobs.values():
            self.totals[job.tenant] += job.weight * job.busy
        return True

    def weight(self, job: JobState) -> float:
        return job.weight / max(self.totals[job.tenant], job.weight)


def busy(fake: FakeHost, **attributes) -> int:
    job = fake.join(**attributes)
    fake.busy(job)
    return job


class PartsTest(unittest.TestCase):
    def assert_shares(self, fake: FakeHost, expected: dict[int, float], time: int = 4 * SECOND) -> None:
        before = {job: fake.gpu_time(job) for job in expected}
        fake.run(time)
        for job, share in expected.items():
            self.assertAlmostEqual((fake.gpu_time(job) - before[job]) / time, share, delta=0.015)

    def test_a_class_shares_by_weight_one_job_at_a_time(self) -> None:
        fake = FakeHost(ByPriority)
        light, heavy = busy(fake, weight=30), busy(fake, weight=70)
        self.assert_shares(fake, {light: 0.3, heavy: 0.7})
        self.assertEqual({fake.mode(light), fake.mode(heavy)}, {Mode.GATED, Mode.CLOSED})
        fake.change(light, weight=70)
        self.assert_shares(fake, {light: 0.5, heavy: 0.5})

    def test_weights_from_a_survey_make_a_hierarchy(self) -> None:
        fake = FakeHost(ByTenant)
        alone, small, large = busy(fake, tenant="a"), busy(fake, tenant="b"), busy(fake, tenant="b", weight=300)
        self.assert_shares(fake, {alone: 0.5, small: 0.125, large: 0.375})
        fake.idle(large)
        self.assert_shares(fake, {alone: 0.5, small: 0.5})
        fake.change(small, tenant="a")
        fake.busy(large)
        self.assert_shares(fake, {alone: 0.25, small: 0.25, large: 0.5})

    def test_a_sleeper_is_owed_50_ms_at_most_and_takes_the_turn_at_once(self) -> None:
        fake = FakeHost(ByPriority)
        steady, sleeper = busy(fake), fake.join()
        fake.run(2 * SECOND)
        fake.busy(sleeper)
        self.assertEqual(fake.mode(sleeper), Mode.GATED)
        fake.run(SECOND)
        self.assertTrue(40 * MS <= fake.longest_wait(steady) <= 60 * MS, fake.longest_wait(steady))

    def test_a_job_that_wastes_its_turns_runs_beside_the_holder(self) -> None:
        fake = FakeHost(ByPriority)
        idler, other = busy(fake), busy(fake)
        together = 0
        for _ in range(1000):
            fake.advance(MS)
            for job, time in (idler, 10 * MICROSECOND), (other, MS):
                if fake.mode(job) == Mode.GATED:
                    fake.complete(fake.queue(job), 1, time)
            together += fake.mode(idler) == fake.mode(other) == Mode.GATED
        self.assertGreater(together, 900)

    def test_under_mps_a_class_runs_together(self) -> None:
        fake = FakeHost(ByPriority, mps=True)
        jobs = busy(fake), busy(fake)
        self.assertEqual([fake.mode(job) for job in jobs], [Mode.GATED, Mode.GATED])

    def test_a_starved_class_gets_the_minimum_share(self) -> None:
        fake = FakeHost(ByPriority, {"min-share": "10%"})
        low, high = busy(fake), busy(fake, priority=1)
        self.assertEqual((fake.mode(low), fake.mode(high)), (Mode.CLOSED, Mode.GATED))
        self.assert_shares(fake, {low: 0.1, high: 0.9}, 11 * SECOND)

    def test_without_that_share_it_still_stays_clear_of_the_watchdog(self) -> None:
        fake = FakeHost(ByPriority, {"min-share": "0"}, max_hold=SECOND)
        low, _ = busy(fake), busy(fake, priority=1)
        fake.run(4 * SECOND)
        self.assertEqual(fake.longest_wait(low), SECOND // 2)
        self.assertLess(fake.gpu_time(low), 40 * MS)

    def test_lower_classes_wait_out_habitual_gaps_and_those_of_a_request(self) -> None:
        fake = FakeHost(ByPriority)
        low, high = busy(fake), busy(fake, priority=1)
        modes = []
        for _ in range(6):
            fake.idle(high)
            modes.append(fake.mode(low))
            fake.advance(100 * MICROSECOND)
            fake.busy(high)
        self.assertEqual(modes, [Mode.GATED] * 5 + [Mode.CLOSED])
        fake.begin(high)
        fake.idle(high)
        fake.advance(19 * MS)
        self.assertEqual(fake.mode(low), Mode.CLOSED)
        fake.advance(MS)
        self.assertEqual(fake.mode(low), Mode.GATED)

    def test_ranks_follow_requests_which_learn_what_they_were_served(self) -> None:
        fake = FakeHost(Earliest)
        late, soon = busy(fake), busy(fake)
        fake.begin(late, deadline=50 * MS)
        urgent = fake.begin(soon, "urgent", deadline=10 * MS)
        fake.run(4 * MS)
        fake.end(urgent)
        self.assertEqual((fake.metrics, fake.gpu_time(late), fake.mode(late)), ({"urgent": 4 * MS}, 0, Mode.GATED))

    def test_a_tick_lets_time_alone_change_the_order(self) -> None:
        class Alternating(Ranking):
            def rank(self, job: JobState) -> float:
                return (host.now() // (5 * MS) + job.priority) % 2

            def tick(self) -> int:
                return 5 * MS

        fake = FakeHost(Alternating)
        even, odd = busy(fake), busy(fake, priority=1)
        fake.advance(20 * MS)
        self.assertEqual((fake.longest_wait(even), fake.longest_wait(odd)), (5 * MS, 5 * MS))

    def test_settings_are_added_unless_the_policy_has_them(self) -> None:
        class Short(Ranking):
            SETTINGS = (Setting("turn", "2ms", ""),)

        self.assertEqual([it.fallback for it in Short.SETTINGS if it.key in ("turn", "period")], ["2ms", "1s"])
        for key, value in ("turn", "5us"), ("min-share", "60%"), ("period", "1ms"):
            self.assertRaisesRegex(ValueError, f"{key}: .*give", FakeHost, Short, {key: value})

    def test_a_rank_or_weight_that_cannot_be_used_is_named(self) -> None:
        for method, value in ("rank", None), ("rank", math.nan), ("weight", 0):
            fake = FakeHost(type("Wrong", (Ranking,), {method: lambda *_, value=value: value}))
            self.assertRaisesRegex((TypeError, ValueError), f"the {method} of job 1 is {value}; it must", fake.join)

    def test_alarms_share_one_timer(self) -> None:
        fake, alarms, rung = FakeHost(Policy), Alarms(), []
        fake.policy.timer = lambda token: rung.extend((key, fake.now // MS) for key in alarms.take(token))
        for key, due in (1, 3 * MS), (2, MS), (3, 2 * MS), (2, None), (3, 4 * MS):
            alarms.set(key, due)
        self.assertEqual(fake.timers, 1)
        fake.advance(SECOND)
        self.assertEqual((rung, fake.timers), ([(1, 3), (3, 4)], 0))

    def test_whatever_happens_somebody_runs_and_nobody_nears_the_watchdog(self) -> None:
        for seed in range(30):
            with self.subTest(seed=seed):
                self.play(random.Random(seed), FakeHost((ByPriority, Earliest, ByTenant)[seed % 3], max_hold=100 * MS))

    def play(self, dice: random.Random, fake: FakeHost) -> None:
        jobs = fake.policy.jobs
        for _ in range(300):
            attributes = {"priority": dice.randrange(3), "weight": dice.randint(1, 500), "tenant": dice.choice("ab")}
            if len(jobs) < 2 or dice.random() < 0.05:
                fake.join(**attributes)
            job, step = dice.choice(list(jobs)), dice.randrange(12)
            if step < 7:
                (fake.busy if step < 4 else fake.idle)(job)
            elif step == 7:
                fake.change(job, **attributes)
            elif step == 8:
                fake.begin(job, deadline=dice.randrange(30 * MS))
            elif step < 11 and jobs[job].requests:
                fake.end(dice.choice(list(jobs[job].requests)))
            elif step == 11:
                self.assertLessEqual(fake.longest_wait(job), 51 * MS)
                fake.leave(job)
            fake.run(dice.choice((0, 100 * MICROSECOND, 5 * MS)))
            if any(it.busy for it in jobs.values()):
                self.assertTrue(any(fake.mode(it) != Mode.CLOSED for it in jobs))
        for job in list(jobs):
            fake.idle(job)
        fake.advance(200 * MS)
        self.assertEqual((fake.timers, fake.ignored_actions), (0, 0))
