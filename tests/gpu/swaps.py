"""Hashes of weights and replies survive swaps of the policy and closed gates."""

import hashlib
import itertools
import statistics
import threading
import time

from rig import ROOT, workload
from rig.process import require

from gpu.context import Stage, check
from gpu.gates import close_gate


class PolicyFile:
    """A watched file, at first holding `fifo`."""

    def __init__(self, context):
        self.path = context.folder / "policy.wasm"
        self.bundled = [ROOT / "policies" / name / "policy.wasm" for name in ("priority", "fit", "passthrough", "fifo")]
        self.saves = 0
        self.save(self.bundled[-1], unique=False)

    def save(self, source, unique=True):
        """Returns the start of its hash. A custom section makes it new to the compile cache, as an edit would."""
        self.saves += 1
        section = b"\x04save" + f"{time.time_ns()}".encode()
        content = source.read_bytes() + (bytes([0, len(section)]) + section if unique else b"")
        written = self.path.with_suffix(".new") if self.saves % 2 else self.path
        written.write_bytes(content)
        written.replace(self.path)
        return hashlib.sha256(content).hexdigest()[:12]

    def swap(self, process, source, unique=True):
        """The milliseconds from saving until `process` says that it is active."""
        began = time.monotonic()
        return (process.expect("err", rf"is active \(sha256 {self.save(source, unique)}")[0] - began) * 1e3


def native_trainer(context):
    trainer = context.start("native", workload("deterministic"))
    trainer.reply()
    return trainer, threading.Lock()


def start_training(context, trainer):
    context.shared("native trainer", native_trainer)
    trainer.reply()
    context.wait_for_turn()
    trainer.tell("train")


def finish_training(context, trainer, seconds=30):
    trainer.close_input()
    result = trainer.reply()
    trainer.finish()
    context.note(**result)
    native, lock = context.shared("native trainer", native_trainer)
    context.allow(seconds)
    with lock:
        native.deadline = lambda: context.deadline
        expected = native.ask("hash_after", steps=result["steps"])["hash"]
    require(result["hash"] == expected, f"the native weight hash is {expected}")


@check("swaps", stage=Stage.HEAVY)
def hundred_swaps(context):
    policy = PolicyFile(context)
    trainer = context.embedded(policy.path, workload("deterministic"))
    start_training(context, trainer)
    times = [policy.swap(trainer, source) for source in itertools.islice(itertools.cycle(policy.bundled), 100)]
    context.note(median_ms=round(statistics.median(times)), max_ms=round(max(times)))
    finish_training(context, trainer)
    summary = context.summary("embedded")
    context.note(reloads=summary["reloads"], held=summary["held"])
    require(summary["reloads"] == 100 and summary["held"], "expected 100 reloads and some held launches")


@check("languages", stage=Stage.HEAVY)
def languages(context):
    sources = context.given("language-policy")
    policy = PolicyFile(context)
    trainer = context.embedded(policy.path, workload("deterministic"))
    # `policy build` would have left them in the compile cache.
    context.allow(150)
    warming = [context.start("compile", [context.args.cugate, "run", "--policy", s, "--", "true"]) for s in sources]
    for process in warming:
        process.finish()
    start_training(context, trainer)
    times = []
    for source in sources:
        times.append(round(policy.swap(trainer, source, unique=False)))
        context.note(swap_ms=",".join(map(str, times)))
        time.sleep(1)
    finish_training(context, trainer)
    require(context.summary("embedded")["reloads"] == len(sources), "not every policy took over once")


@check("gated-weights", stage=Stage.HEAVY)
def gated_weights(context):
    inspect = context.given("inspect-policy")
    arbiter = context.arbiter()
    rival = context.rival(arbiter)
    trainer = arbiter.join("subject", workload("deterministic"), *context.summarizing("gated"))
    start_training(context, trainer)
    rival.send("bursts")
    time.sleep(3)
    rival.finish()

    arbiter.command("policy", "use", inspect, "--set", "mode=gated")
    close_gate(arbiter)
    time.sleep(0.5)
    state = arbiter.job("subject")["state"]
    arbiter.command("policy", "use", "passthrough")
    time.sleep(1)
    waits = arbiter.job("subject")["usage"]["waits"]
    finish_training(context, trainer)
    context.note(gates=context.summary("gated")["gates"], waits=waits, state_at_swap=state)
    require(context.figures["gates"] and state == "waiting", "the hash is right, but the gate was not closed")


@check("changes", stage=Stage.HEAVY)
def changes(context):
    inspect = context.given("inspect-policy")
    arbiter = context.arbiter()
    rival = context.rival(arbiter)
    trainer = arbiter.join("subject", workload("deterministic"))
    start_training(context, trainer)
    rival.send("bursts")
    arbiter.command("policy", "set", "min-share=10%")
    require("WOULD BE" in arbiter.command("policy", "use", "fair", "--shadow", "--trial=1s"), "the shadow never differed")
    require("during" in arbiter.command("policy", "use", "fair", "--trial=1s"), "the trial has no figures")

    # It keeps both jobs closed, so the watchdog ejects it.
    context.allow(30)
    arbiter.command("policy", "use", inspect, "--set", "mode=closed")
    arbiter.process.expect("err", "priority takes over again")
    policy = arbiter.status()["policy"]
    require((policy["name"], policy["settings"]["min-share"]) == ("priority", "10%"), f"{policy} is in force")
    rival.finish()
    finish_training(context, trainer)


@check("replies", stage=Stage.HEAVY)
def replies(context):
    native = context.start("native", workload("serve"))
    arbiter = context.arbiter()
    server = arbiter.join("server", workload("serve"), "--priority=10", *context.summarizing("shared"))
    rival = context.rival(arbiter, priority=5)
    native.reply()
    server.reply()
    context.wait_for_turn()
    rival.send("bursts")
    native.tell("replies", count=100)
    hashes = {"first": server.ask("replies", count=100)["hash"]}
    arbiter.command("set", "server", "priority=0")
    hashes |= {"gated": server.ask("replies", count=100)["hash"], "native": native.reply()["hash"]}
    server.finish()
    context.note(**hashes, gates=context.summary("shared")["gates"])
    require(len(set(hashes.values())) == 1, "the hashes of the replies differ")
