"""Graphs stop at their gates, and give the native results however they are made and changed."""

import itertools
import json
import shutil
import signal
import time

from rig import workload
from rig.clients import build_client
from rig.process import require

from gpu.context import Skipped, Stage, check


def client(context, name):
    return context.shared(f"client {name}", lambda shared: build_client(shared.args.cugate, name, shared.folder))


def require_same(found, expected, case):
    for number, (ours, theirs) in enumerate(itertools.zip_longest(found.splitlines(), expected.splitlines()), 1):
        require(ours == theirs, f"{case}: line {number} is {ours!r}, and natively {theirs!r}")


@check("graphs-random", range(1, 13), False, stage=Stage.HEAVY)
@check("graphs-switching", range(13, 19), True, stage=Stage.HEAVY)
def random_use(context, seeds, switching):
    """Under `limit` a job with a cap is gated and now and then closed, and one without is open."""
    program, gates = client(context, "graphs"), 0
    arbiter = context.arbiter("--policy", "limit")
    context.wait_for_turn()
    for seed in seeds:
        context.allow(40)
        command = [program, "random", seed, 2000 if switching else 1000]
        native = context.start("native", command)
        ours = arbiter.join(f"seed{seed}", command, "--label=limit=70%", *context.summarizing("gated"))
        limits = itertools.cycle(["100%", "70%", "70%"])
        while switching and ours.child.poll() is None and time.monotonic() < context.deadline:
            # It fails before the job has joined, and after it has left.
            change = [context.args.cugate, "set", f"seed{seed}", f"label.limit={next(limits)}"]
            context.start("set", change, arbiter.env).child.wait()
        require_same(ours.finish(), native.finish(), f"seed {seed}")
        summary = context.summary("gated")
        gates += summary["gates"] - summary["graphs"]
    context.note(gates_inside=gates)
    require(gates > 0, "no twin ran")


@check("graphs-ungatable", ["ungatable"], 4)
@check("graphs-objects", ["objects", 3], 0)
@check("graphs-capture", ["beside-capture"], 0)
def special_use(context, arguments, ungated):
    command = [client(context, "graphs"), *arguments]
    ours = context.arbiter("--policy", "limit").join("job", command, "--label=limit=70%", *context.summarizing("gated"))
    require_same(ours.finish(), context.start("native", command).finish(), arguments[0])
    require(context.summary("gated")["ungated_graphs"] == ungated, f"expected {ungated} graphs without gates")


@check("graphs-overlap", stage=Stage.ALONE)
def overlap(context):
    program, arbiter = context.built("overlap"), context.arbiter()
    context.rival(arbiter)
    context.wait_for_turn()
    native = json.loads(context.start("native", [program]).finish())
    ours = json.loads(arbiter.join("job", [program], *context.summarizing("gated")).finish())
    context.note(**{key: f"{ours[key]}%/{native[key]}%" for key in ("stream", "graph")})
    require(ours["hash"] == native["hash"] and context.summary("gated")["gates"], "a wrong result, or no gates")
    require(min(ours["stream"], ours["graph"]) >= 75, "under three quarters of the launches overlapped")


@check("graphs-stop", False, stage=Stage.ALONE)
@check("graphs-killed", True, stage=Stage.ALONE)
def stopping(context, kill):
    """A graph that takes a second is closed as it runs, and is still unfinished long after."""
    arbiter = context.arbiter("--policy", context.given("inspect-policy"), "--set", "mode=gated", "--max-hold", "1m")
    graph = "gpu 0 stream 1 capture global repeat 200 [mix 5000] end-capture"
    script = f"{graph} say ready await-line replay check replay say launched await-line try [query] check say done"
    program = arbiter.join("subject", [client(context, "workload"), script])
    program.expect("out", "ready")
    context.wait_for_turn()
    program.send("")
    program.expect("out", "launched")
    arbiter.command("set", "subject", "label.mode=closed")
    time.sleep(3)
    program.send("")
    require(program.expect("out", "status")[1] == "status 600", "the closed gate did not stop the graph")
    if kill:
        arbiter.process.signal(signal.SIGKILL)
    else:
        arbiter.command("set", "subject", "label.mode=gated")
    program.finish()


@check("graphs-resnet", ("train", "--graph", "--batch=32", "--deterministic"), 60, stage=Stage.ALONE)
@check("graphs-compiled", ("train", "--model=compiled", "--batch=4", "--deterministic"), 60, stage=Stage.ALONE)
@check("graphs-jax", ("jax_train", "--deterministic"), 60, stage=Stage.ALONE)
@check("graphs-llama", ("llama",), 12, stage=Stage.ALONE)
def outcome(context, program, steps):
    """The weights or the tokens are the native ones, while a rival opens and closes the gate."""
    if program == ("llama",) and not shutil.which("llama-server"):
        raise Skipped("needs llama-server on PATH")
    context.allow(180)
    arbiter = context.arbiter()
    both = context.start("native", workload(*program)), arbiter.join("subject", workload(*program), *context.summarizing("gated"))
    for process in both:
        process.reply()
    context.wait_for_turn()
    context.allow(90)
    rival = context.rival(arbiter)
    for process in both:
        process.ask("prepare")
    rival.send("bursts")
    for process in both:
        process.tell("outcome", steps=steps)
    native, ours = (process.reply()["hash"] for process in both)
    waits = arbiter.job("subject")["usage"]["waits"]
    for process in both:
        process.finish()
    summary = context.summary("gated")
    context.note(hash=ours, waits=waits, **{key: summary[key] for key in ("graphs", "gates", "ungated_graphs")})
    require(ours == native, f"the native hash is {native}")
    require(waits and summary["graphs"] and not summary["ungated_graphs"], "no wait, no graph, or one without gates")
