"""The fake host tells a policy what the real one would, in the same order."""

import math
import unittest
from typing import Any

from cugate_sdk import (
    MILLISECOND,
    Backlog,
    Job,
    Launch,
    LaunchKind,
    Mode,
    Policy,
    Request,
    Setup,
    Verdict,
    Work,
    gpus,
    host,
    pending,
    residency,
    sharing,
    tenants,
)
from cugate_sdk.testing import FakeHost

MS = MILLISECOND


class Listener(Policy):
    """Notes each hook, and holds every launch that it is asked about."""

    NAME = "listener"

    def __init__(self, setup: Setup) -> None:
        self.heard: list[tuple[Any, ...]] = []
        for name in vars(Policy):
            if name.islower() and name[0] != "_" and name != "launch":
                setattr(self, name, lambda *arguments, name=name: self.heard.append((name, *arguments)))

    def launch(self, launch: Launch) -> Verdict:
        self.heard.append(("launch", launch.id, host.launch_name()))
        return Verdict.HOLD

    def take(self) -> list[tuple[Any, ...]]:
        heard, self.heard = self.heard, []
        return heard

    def take_names(self) -> str:
        return " ".join(name for name, *_ in self.take())


class FakeHostTest(unittest.TestCase):
    def setUp(self) -> None:
        self.fake = FakeHost(Listener, gpu="GPU-7", mps=True)
        self.job = self.fake.join("serve", tenant="research/vision")
        self.queue, self.policy = self.fake.queue(self.job), self.fake.policy
        self.assertEqual(self.policy.take_names(), "job_joined client_joined queue_opened")

    def test_a_job_leaves_in_reverse_and_its_requests_end_first(self) -> None:
        self.fake.busy(self.job)
        self.fake.begin(self.job)
        self.assertEqual(self.policy.take_names(), "queue_busy job_busy hint request_began")
        self.fake.leave(self.job)
        expected = "queue_idle job_idle queue_closed hint request_ended client_left job_left"
        self.assertEqual(self.policy.take_names(), expected)

    def test_a_job_is_busy_while_any_queue_is(self) -> None:
        other = self.fake.open_queue(self.job)
        self.fake.busy(self.job)
        self.fake.queue_busy(other)
        self.fake.idle(self.job)
        expected = "queue_opened queue_busy job_busy queue_busy queue_idle queue_idle job_idle"
        self.assertEqual(self.policy.take_names(), expected)

    def test_requests_are_one_to_hints_with_the_earliest_deadline(self) -> None:
        self.fake.advance(10 * MS)
        late = self.fake.begin(self.job, "chat", waited=2 * MS, deadline=20 * MS)
        self.fake.end(self.fake.begin(self.job, deadline=5 * MS))
        self.fake.end(late)
        heard = self.policy.take()
        self.assertEqual(heard[2], ("request_began", Request(late, self.job, 2, 1, "chat", 8 * MS, 28 * MS)))
        hints = [it[3] for it in heard if it[0] == "hint"]
        self.assertEqual(hints, ["18000us", "begin", "5000us", "18000us", "end"])

    def test_bare_hints_are_one_request_at_a_time(self) -> None:
        for key, value in ("deadline", "3ms"), ("request", "begin"), ("request", "begin"):
            self.fake.hint(self.job, key, value)
        heard = [it for it in self.policy.take() if it[0] != "hint"]
        self.assertEqual([it[0] for it in heard], ["request_began", "request_ended", "request_began"])
        self.assertEqual([(it[1].client, it[1].deadline) for it in heard[::2]], [(0, 3 * MS), (0, None)])

    def test_pending_work_adds_up_and_changes_before_it_completes(self) -> None:
        self.fake.launch(self.queue, estimate=2 * MS)
        self.fake.launch(self.queue)
        self.fake.set_pending(self.fake.open_queue(self.job), 3, MS)
        self.assertEqual(pending.of_job(self.job), Backlog(5, 3_100_000))
        self.policy.take()
        self.fake.complete(self.queue, 1, 2 * MS)
        changed = ("pending_changed", self.job, self.queue, Backlog(1, 100_000))
        self.assertEqual(self.policy.take(), [changed, ("completed", Work(self.job, self.queue, 1, 2 * MS, 0))])
        self.fake.idle(self.job)
        self.assertEqual(pending.of_queue(self.queue), Backlog(0, 0))

    def test_a_launch_is_put_to_the_policy_before_it_is_pending(self) -> None:
        host.set_job_mode(self.job, Mode.ASK)
        self.fake.launch(self.queue)
        self.assertEqual(self.policy.take_names(), "queue_busy job_busy launch pending_changed")

    def test_only_a_kernel_has_a_shape(self) -> None:
        host.set_job_mode(self.job, Mode.ASK)
        launches = []
        self.policy.launch = lambda launch: launches.append(launch) or Verdict.RUN
        for kind in LaunchKind.KERNEL, LaunchKind.COPY:
            self.assertFalse(self.fake.is_held(self.fake.launch(self.queue, kind=kind, grid=(8, 2, 1), registers=32)))
        self.assertEqual([(it.grid.x, it.block.x, it.registers) for it in launches], [(8, 1, 32), (0, 0, 0)])

    def test_a_release_lets_earlier_launches_go_too(self) -> None:
        host.set_job_mode(self.job, Mode.ASK)
        first, second, third = (self.fake.launch(self.queue, name) for name in "abc")
        self.assertIn(("launch", second, "b"), self.policy.take())
        host.release(second)
        self.fake.call("timer", 0)
        self.assertEqual([self.fake.is_held(it) for it in (first, second, third)], [False, False, True])
        self.assertEqual([it[1].id for it in self.policy.take() if it[0] == "launch_started"], [first])
        self.fake.complete(self.queue, 2, MS)
        self.assertEqual(self.policy.take()[-1][1].through, second)
        self.assertRaisesRegex(ValueError, "held launch", self.fake.idle, self.job)

    def test_a_closed_queue_waits_and_a_queues_mode_overrides_its_jobs(self) -> None:
        host.set_job_mode(self.job, Mode.CLOSED)
        launch = self.fake.launch(self.queue)
        self.fake.run(7 * MS)
        self.assertTrue(self.fake.is_held(launch))
        host.set_queue_mode(self.queue, Mode.OPEN)
        self.fake.call("timer", 0)
        self.fake.run(3 * MS)
        self.assertEqual((self.fake.longest_wait(self.job), self.fake.gpu_time(self.job)), (7 * MS, 3 * MS))

    def test_timers_replace_each_other_and_come_in_order(self) -> None:
        for token, delay in (1, MS), (2, 2 * MS), (3, 0), (1, 3 * MS), (4, MS), (5, 9 * MS):
            host.set_timer(token, delay)
        host.cancel_timer(4)
        self.fake.advance(3 * MS)
        self.assertEqual(([token for _, token in self.policy.take()], self.fake.timers), ([3, 2, 1], 1))

    def test_tenants_and_gpus(self) -> None:
        self.assertEqual((tenants.of_job(self.job), gpus.current()), ("research/vision", "GPU-7"))
        self.fake.change(self.job, tenant="ads", weight=5)
        self.fake.set_other_gpus(self.job, ["GPU-2", "GPU-1"])
        changed = ("job_changed", Job(self.job, "serve", 0, 0, 5, {}))
        self.assertEqual(self.policy.take(), [changed, ("gpus_changed", self.job)])
        self.assertEqual((tenants.of_job(self.job), gpus.others(self.job)), ("ads", ["GPU-1", "GPU-2"]))
        self.assertTrue(sharing.under_mps())
        self.fake.leave(self.job)
        self.assertEqual((tenants.of_job(self.job), gpus.others(self.job), sharing.under_mps()), ("", [], False))

    def test_it_keeps_the_log_metrics_and_moves_and_counts_what_is_ignored(self) -> None:
        host.log("hello")
        host.set_metric("depth", 3)
        residency.manage()
        residency.evict(self.job)
        host.set_metric("depth", math.nan)
        host.set_job_mode(self.queue, Mode.CLOSED)
        found = (self.fake.log, self.fake.metrics, self.fake.moves, self.fake.ignored_actions)
        self.assertEqual(found, (["hello"], {"depth": 3}, ["manage", f"evict {self.job}"], 2))

    def test_what_would_trap_a_component_raises(self) -> None:
        self.assertRaisesRegex(TypeError, "the delay is 1.5", host.set_timer, 0, 1.5)
        self.assertRaisesRegex(OverflowError, "the delay is -1", host.set_timer, 0, -1)
        self.assertRaisesRegex(TypeError, "type Mode", host.set_job_mode, self.job, "open")
        self.assertRaisesRegex(TypeError, "`save` is None", self.fake.call, "save")

    def test_a_mistake_of_the_test_names_its_remedy(self) -> None:
        self.assertRaisesRegex(LookupError, "no job 3; give an id from `join`", self.fake.busy, self.queue)
        self.assertRaisesRegex(TypeError, "the GPU time is 0.5", self.fake.complete, self.queue, 1, 0.5)
        self.assertRaisesRegex(AttributeError, "no hook `tick`; give one of job_joined", self.fake.call, "tick")
        self.assertRaisesRegex(ValueError, "`turn` is missing from SETTINGS", FakeHost, Listener, {"turn": "1ms"})

    def test_each_hook_is_answered_by_its_own_host(self) -> None:
        other = FakeHost(Listener)
        self.policy.timer = lambda _: host.log("mine")
        self.fake.call("timer", 0)
        self.assertEqual((self.fake.log, other.log), (["mine"], []))
