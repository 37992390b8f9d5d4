"""Turns windows into ratios, and ratios into lines of a table.

p50, p99         a server's latency (for decode, between tokens) over the same server alone, natively
resnet, gpt2...  a trainer's rate over its own alone, natively: its share of the GPU, by throughput
training         the sum of those shares, over the same sum under plain time-slicing
split            the first trainer's part of that sum
status:NAME      the share of GPU time that `cugate status` reports
cpu, wakes/s     cores used, and wake-ups, by the arbiter and cugate's threads in the workers
"""

import statistics

from bench.cases import SERVERS


def figures(case, window, native):
    """`native` holds the native windows of each mix of loads. A ratio whose baseline failed is left out."""

    def baseline(loads, worker, key):
        values = [each["jobs"][worker][key] for each in native.get(loads, []) if key in each["jobs"][worker]]
        return statistics.median(values) if values else None

    found, shares, sliced = {}, [], []
    for load in case.loads:
        name, job = load.worker, window["jobs"][load.worker]
        if name in SERVERS:
            for rank in "p50", "p99":
                if f"{rank}_ms" in job and (alone := baseline((load,), name, f"{rank}_ms")):
                    found[rank] = job[f"{rank}_ms"] / alone
            found |= {key: job[key] for key in ("first_p50_ms", "first_p99_ms", "unserved") if key in job}
        elif alone := baseline((load,), name, "steps_per_s"):
            found[name] = job["steps_per_s"] / alone
            shares.append(found[name])
            sliced.append((baseline(case.loads, name, "steps_per_s") or 0) / alone)
    if len(case.loads) > 1 and shares and all(sliced):
        found["training"] = sum(shares) / sum(sliced)
    if "split" in case.targets and len(shares) == 2:
        found["split"] = shares[0] / sum(shares)
    if "shares" in window:
        found |= {f"status:{load.worker}": window["shares"].get(load.worker, 0) for load in case.loads}
        found |= {key: window[key] for key in ("cpu", "wakes/s")}
        found |= {key: window[key] for key in ("faults", "watchdog_hits") if window[key]}
    return found


def number(value):
    return (
        f"{value:.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}" if value > 2 else f"{value:.3f}"
    )


def listed(values):
    return " ".join(f"{key}={number(value)}" for key, value in values.items())


def summarized(repeats, targets):
    """Each figure's median, its range, and the target where it is missed."""
    parts = []
    for key in dict.fromkeys(key for repeat in repeats for key in repeat):
        values = [repeat[key] for repeat in repeats if key in repeat]
        median = statistics.median(values)
        part = f"{key}={number(median)}"
        if min(values) < max(values) and not key.startswith(("status:", "wakes")):
            part += f"({number(min(values))}-{number(max(values))})"
        if key in targets:
            low, high = targets[key]
            part += f"[MISS<{low:g}]" if median < low else f"[MISS>{high:g}]" if median > high else "[met]"
        parts.append(part)
    return " ".join(parts)
