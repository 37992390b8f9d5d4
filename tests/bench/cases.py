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
    "jax": workload("jax_train"),
    "compiled": workload("train", "--model=compiled"),
    "llama": workload("llama"),
    "long": workload("train", "--model=long"),
    "uneven": workload("train", "--model=uneven"),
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
JAX, COMPILED, LLAMA, LONG, UNEVEN = map(Load, ("jax", "compiled", "llama", "long", "uneven"))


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


def beside_graphs(trainer, p99=1.35, training=0.92):
    return beside(GRAPH, trainer, p50=at_most(1.25), p99=at_most(p99), training=at_least(training))


def alone(load):
    return Case((load,), {load.worker: at_least(0.99)}, needs="any")


def fair(percent, first=RESNET, second=MATMUL):
    weights = {first.worker: {"weight": percent}, second.worker: {"weight": 100 - percent}}
    return Case((first, second), {"split": near(percent), "training": at_least(0.92)}, weights, "fair")


def limit(load, percent):
    return Case((load,), {load.worker: near(percent)}, {load.worker: {"label.limit": f"{percent}%"}}, "limit")


CASES = {
    "serve-resnet": beside(GRAPH, RESNET, p50=at_most(1.20), p99=at_most(1.35), training=at_least(0.95)),
    "serve-both": beside(GRAPH, RESNET, GPT2, p50=at_most(1.22), p99=at_most(1.65), training=at_least(0.98)),
    "eager-both": beside(EAGER, RESNET, GPT2, p99=at_most(1.15), training=at_least(0.55)),
    "serve-replay": beside_graphs(REPLAY, training=0.95),
    "serve-jax": beside_graphs(JAX),
    "serve-compiled": beside_graphs(COMPILED),
    "serve-llama": beside_graphs(LLAMA, p99=1.5),
    **{f"alone-{load.worker}": alone(load) for load in (RESNET, SMALL, REPLAY, JAX, COMPILED, LLAMA)},
    "alone-eager": beside(EAGER, p50=at_most(1.02), needs="cugate"),
    "gated-resnet": Case((RESNET,), {"resnet": at_least(0.97)}, {"serve": URGENT}),
    "gated-small": Case((SMALL,), {"small": at_least(0.97)}, {"serve": URGENT}),
    "fair70": fair(70),
    "fair30": fair(30),
    **{f"fair{part}-{load.worker}": fair(part, load, REPLAY) for load in (JAX, LONG, UNEVEN) for part in (70, 30)},
    "limit25": limit(RESNET, 25),
    "limit50": limit(RESNET, 50),
    **{f"limit25-{load.worker}": limit(load, 25) for load in (REPLAY, JAX, LONG, UNEVEN)},
    "limit50-replay": limit(REPLAY, 50),
    "decode60": beside(decode(60), RESNET, p99=at_most(1.3)),
    "decode100": beside(decode(100), RESNET, p99=at_most(1.3)),
    "interactive": Case((GRAPH, RESNET), policy="interactive"),
    "idle": Case((), {"wakes/s": at_most(1)}, {"serve": URGENT, "resnet": {}}),
    **{f"trace-{load.worker}": Case((load,), needs="traces") for load in (RESNET, GPT2, MATMUL, REPLAY, GRAPH)},
    "trace-eager": Case((EAGER,), needs="traces"),
    "trace-before": beside(GRAPH, RESNET, needs="traces", policy="passthrough"),
    "trace-after": beside(GRAPH, RESNET, needs="traces"),
}
CASES["serve-both"].targets["cpu"] = at_most(0.25)
# For cugate under MPS, these replace a case's own.
MPS_TARGETS = {"serve-both": {"p50": at_most(1.23), "p99": at_most(1.55), "training": at_least(1.08)}}
