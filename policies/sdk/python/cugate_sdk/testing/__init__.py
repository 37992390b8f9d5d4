"""A fake host, for testing a policy natively and in virtual time.

A test plays the applications. Each call tells the policy what the real host would, in the same order, and applies its
actions. There is no watchdog and no limit on the policy; `cugate simulate` has those.

    fake = FakeHost(Turns, {"slice": "4ms"})
    job = fake.join("train", weight=70)
    fake.busy(job)
    fake.run(80 * MILLISECOND)
    assert fake.gpu_time(job) == 80 * MILLISECOND

| file | what a test can do and see |
| --- | --- |
| base.py | Start a policy, call any hook, and read modes, GPU time, the log and metrics |
| work.py | Launch work, finish it, and let time pass |
| requests.py | Begin and end requests, and give hints |
| jobs.py | Let jobs and queues come, change and go |
"""

from .jobs import FakeHost

__all__ = ["FakeHost"]
