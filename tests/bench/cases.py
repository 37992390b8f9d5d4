"""What is measured: which workloads run together, under which policy, and against which targets."""

from dataclasses import dataclass, field

from rig import workload

# A worker is one long-lived process per wrapper.
WORKERS = {
    "serve": workload("serve"),
    "decode": workload("decode"),
    "resnet": workload("train"),
    # So small a batch that launching is the bottleneck on any host.
    "small": workload("train", "--batch=8"),
    "gpt2": workload("train", "--model=gpt2"),
    "matmul": workload("train", "--model=matmul"),
    "replay": workload("train", "--graph"),
}
SERVERS = "serve", "decode"
URGENT = {"priority": 10}
ORDINARY = {"priority": 0, "weight": 100, "label.limit": "100%"}


@dataclass(frozen=True, order=True)
class Load:
    """A worker and the arguments of its window."""

    worker: str
    arguments: tuple = ()


GRAPH = Load("serve", (("graph", True), ("rate", 120)))
EAGER = Load("serve", (("graph", False), ("rate", 60)))
RESNET, SMALL, GPT2, MATMUL, REPLAY = map(Load, ("resnet", "small", "gpt2", "matmul", "replay"))


def decode(percent):
    return Load("decode", (("load", percent / 100),))


@dataclass(frozen=True)
class Case:
    loads: tuple
    # Each figure's lowest and highest acceptable value.
    targets: dict = field(default_factory=dict)
    # The attributes of workers that are not ORDINARY. One with no load is there, but idle.
    attributes: dict = field(default_factory=dict)
    policy: str = "priority"
    # "any" wrapper, one that runs "cugate", or one that "traces".
    needs: str = "cugate"

    def workers(self):
        return {load.worker for load in self.loads} | set(self.attributes)

    def baselines(self):
        """The mixes to run natively: each load alone, and all together."""
        if self.needs == "traces" or not self.loads:
            return []
        return [*((load,) for load in self.loads), self.loads]


def at_most(value):
    return 0, value


def at_least(value):
    return value, float("inf")


def near(percent):
    return (percent - 3) / 100, (percent + 3) / 100


def beside(server, *trainers, needs="any", policy="priority", **targets):
    return Case((server, *trainers), targets, {server.worker: URGENT}, policy, needs)


def fair(percent):
    weights = {"resnet": {"weight": percent}, "matmul": {"weight": 100 - percent}}
    return Case((RESNET, MATMUL), {"split": near(percent), "training": at_least(0.92)}, weights, "fair")


def limit(load, percent):
    return Case((load,), {load.worker: near(percent)}, {load.worker: {"label.limit": f"{percent}%"}}, "limit")


CASES = {
    "serve-resnet": beside(GRAPH, RESNET, p50=at_most(1.20), p99=at_most(1.35), training=at_least(0.95)),
    "serve-both": beside(GRAPH, RESNET, GPT2, p50=at_most(1.22), p99=at_most(1.65), training=at_least(0.98)),
    "eager-both": beside(EAGER, RESNET, GPT2, p99=at_most(1.15), training=at_least(0.55)),
    "alone-resnet": Case((RESNET,), {"resnet": at_least(0.99)}, needs="any"),
    "alone-small": Case((SMALL,), {"small": at_least(0.99)}, needs="any"),
    "alone-eager": beside(EAGER, p50=at_most(1.02), needs="cugate"),
    "gated-resnet": Case((RESNET,), {"resnet": at_least(0.97)}, {"serve": URGENT}),
    "gated-small": Case((SMALL,), {"small": at_least(0.97)}, {"serve": URGENT}),
    "fair70": fair(70),
    "fair30": fair(30),
    "limit25": limit(RESNET, 25),
    "limit50": limit(RESNET, 50),
    "limit25-replay": limit(REPLAY, 25),
    "limit50-replay": limit(REPLAY, 50),
    "decode60": beside(decode(60), RESNET, p99=at_most(1.3)),
    "decode100": beside(decode(100), RESNET, p99=at_most(1.3)),
    "serve-replay": beside(GRAPH, REPLAY, needs="cugate"),
    "interactive": Case((GRAPH, RESNET), policy="interactive"),
    "idle": Case((), {"wakes/s": at_most(1)}, {"serve": URGENT, "resnet": {}}),
    **{f"trace-{load.worker}": Case((load,), needs="traces") for load in (RESNET, GPT2, MATMUL, REPLAY, GRAPH)},
    "trace-eager": Case((EAGER,), needs="traces"),
    "trace-before": beside(GRAPH, RESNET, needs="traces", policy="passthrough"),
    "trace-after": beside(GRAPH, RESNET, needs="traces"),
}
CASES["serve-both"].targets["cpu"] = at_most(0.25)
