"""What the workloads share: their options, and how a script drives them. Only periodic.py knows of cugate.

Run by hand, a workload measures one window and prints a line of JSON. With --wait it prints
{"ready": true}, then answers each line {"do": METHOD, ...arguments} on standard input with a line of JSON.
"""

import argparse
import hashlib
import json
import sys
import time

import numpy as np

# Jobs keep going this long after a window, so that its end is as contended as the rest.
TAIL = 0.1


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--stream", action="store_true", help="work on a stream other than the default one")
    parser.add_argument("--wait", action="store_true", help="take commands from standard input")
    parser.add_argument("--seconds", type=float, default=8)
    return parser


def sleep_until(moment):
    time.sleep(max(0.0, moment - time.monotonic()))


def percentiles(name, seconds):
    ordered = sorted(seconds)
    return {f"{name}p{rank}_ms": ordered[len(ordered) * rank // 100] * 1e3 for rank in (50, 99) if ordered}


def digest(arrays):
    whole = hashlib.sha256()
    for values in arrays:
        assert np.isfinite(values).all(), "the values are not finite, so their hash would prove nothing"
        whole.update(values.tobytes())
    return whole.hexdigest()[:16]


def step_rate(step, start, seconds):
    """Repeats `step` through a window. Steps that straddle an edge of it count in proportion."""
    moments = [time.monotonic()]
    while moments[-1] < start + seconds + TAIL:
        step()
        moments.append(time.monotonic())
    first, last = np.interp([start, start + seconds], moments, range(len(moments)))
    return {"steps_per_s": float(last - first) / seconds}


class Worker:
    def prepare(self):
        """Get ready for a window."""
        return {}

    def rest(self):
        """Give back what memory is not needed between windows."""
        return {}

    def obey(self):
        print(json.dumps({"ready": True}), flush=True)
        for line in sys.stdin:
            command = json.loads(line)
            print(json.dumps(getattr(self, command.pop("do"))(**command)), flush=True)

    def main(self, args, **window):
        if args.wait:
            return self.obey()
        self.prepare()
        print(json.dumps(self.window(start=time.monotonic() + 0.3, seconds=args.seconds, **window)))
