"""Programs give the same output natively, embedded and gated, and cugate counts the launches that CUPTI does."""

import difflib
import itertools
import json
import sys
import time

from rig.process import Failure, require

from gpu.building import PROGRAMS
from gpu.context import Stage, check
from gpu.swaps import PolicyFile


def compare(context, command, counted=True, options=(), reloading=False):
    """Run `command` three ways at once, and return the native output."""
    policy = PolicyFile(context)
    counts = context.folder / "counts"
    counter = {"CUDA_INJECTION64_PATH": context.built("counter"), "COUNTER_FILE": counts} if counted else {}
    arbiter = context.arbiter(*options)
    context.rival(arbiter).send("bursts")
    runs = [context.start("native", command), context.embedded(policy.path, command, *options, env=counter)]
    runs.append(arbiter.join("gated", command, *context.summarizing("gated")))

    versions = itertools.cycle(policy.bundled)
    while reloading and runs[1].child.poll() is None and time.monotonic() < context.deadline:
        # The pause comes first, so that the program does not start on a file that is half written.
        time.sleep(0.4)
        # Cached after one round, since a compile can outlast the run on a loaded machine.
        policy.save(next(versions), unique=False)

    native, problems = runs[0].finish(), []
    require(native, "the program printed nothing to compare")
    for run in runs[1:]:
        try:
            changes = list(difflib.unified_diff(native.splitlines(), run.finish().splitlines(), lineterm="", n=0))
            require(not changes, "\n".join([f"the {run.name} output differs", *changes[2:14]]))
            summary = context.summary(run.name)
            waits = "held" if run.name == "embedded" else "gates"
            context.note(**{run.name: f"same,launches:{summary['launches']},{waits}:{summary[waits]}"})
            if summary["watchdog_hits"]:
                context.note(**{f"{run.name}_watchdog_hits": summary["watchdog_hits"]})
            require(summary["launches"], f"the {run.name} run saw no launch")
            if run.name == "gated":
                require(summary["gates"], "the gated run placed no gate")
                continue
            if counted:
                compare_counts(context, summary, counts)
            require(summary["reloads"] or not reloading, "no reload happened during the run")
        except Failure as failure:
            problems.append(str(failure).partition("\n"))
    require(not problems, "; ".join(p[0] for p in problems) + "".join(p[1] + p[2] for p in problems))
    return native


def compare_counts(context, summary, counts):
    require(counts.exists(), "the CUPTI counter wrote nothing")
    processes = [json.loads(line) for line in counts.read_text().splitlines()]
    theirs = {kind: sum(process[kind] for process in processes) for kind in ("kernels", "graphs")}
    context.note(**{f"{kind}/cupti": f"{summary[kind]}/{count}" for kind, count in theirs.items()})
    require(all(summary[kind] == count for kind, count in theirs.items()), "the counts differ from CUPTI's")


@check("torch", "torch")
@check("torch-compile", "compile")
@check("torch-profiler", "profiler")
@check("triton", "triton")
@check("jax", "jax")
@check("cupy", "cupy")
def framework(context, name):
    compare(context, [sys.executable, PROGRAMS / "frameworks.py", name], counted=name != "profiler")


@check("nvcc-static", "nvcc-static")
@check("nvcc-shared", "nvcc-shared")
@check("nvcc-per-thread", "nvcc-per-thread")
@check("top-k", "top-k")
def nvcc_program(context, name):
    compare(context, [context.built(name)])


@check("runtime-api")
def runtime_api(context):
    calls = compare(context, [context.built("runtime_api")], counted=False).splitlines()
    context.note(functions=len({call.split()[0] for call in calls}), calls=len(calls))


@check("cudart11", "cudart11")
@check("cudart12", "cudart12")
def old_runtime(context, option):
    library = context.given(option)
    output = compare(context, [context.built("old_runtime"), library, context.built("add")], counted=False)
    context.note(runtime=output.split()[1])
    require(context.summary("embedded")["kernels"] == 10, "cugate did not see exactly the 10 launches")


@check("capture")
def capture(context):
    compare(context, [context.built("faults"), "capture"], reloading=True)


@check("reset")
def reset(context):
    compare(context, [context.built("faults"), "reset"], counted=False)


@check("deadlock")
def deadlock(context):
    # The kernel gives up after 20 s, so only the policy's own rule can let its partner run in time.
    compare(context, [context.built("faults"), "deadlock"], counted=False, options=["--max-hold", "10m"])


@check("nsight", stage=Stage.ALONE)
def nsight(context):
    """Nsight Compute comes between a program and the driver too."""
    program = context.built("nvcc-static")
    context.wait_for_turn()
    context.embedded("fifo", [program]).finish()
    expected = context.summary("embedded")["launches"]
    profiler = ["ncu", "--clock-control=none", "--launch-count=3", "--metrics=gpu__time_duration.sum"]
    run = context.embedded("fifo", [*profiler, program])
    require("gpu__time_duration" in run.finish(), "Nsight Compute measured nothing")
    found = context.summary("embedded")["launches"]
    context.note(launches=f"{found}/{expected}")
    require(found == expected, "cugate saw other launches than without Nsight Compute")
    require("cugate:" not in run.text("err"), "cugate complained")
