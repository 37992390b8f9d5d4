"""What policies and operators are told, and the installed wheel."""

import json
import os
import re
import sys
import time

from rig import ROOT, workload
from rig.process import require

from gpu import building
from gpu.context import Stage, check

HINTS = {"hint request=begin": 5, "hint request=end": 5, "hint deadline=": 5, "hint model=": 1}
HINTS |= {"name answer allowed 20000us": 5, " ended": 5}


def policy_log(process):
    return "\n".join(re.findall(r"^cugate: policy: (.*)$", process.text("err"), re.MULTILINE)) + "\n"


@check("events")
def events(context):
    inspect = context.given("inspect-policy")
    program = context.embedded(inspect, [context.built("thread-per-stream")])
    program.finish()
    log = policy_log(program)
    for index in range(4):
        shape = f"grid {index + 1}x2x3 block 32x{index + 1}x2 shared {1024 * index}"
        launches = re.findall(rf"launch queue (\d+) thread (\d+) kernel count_threads {shape} ", log)
        require(len(launches) == 3 and len(set(launches)) == 1, f"expected 3 launches with {shape}\n{log}")
        queue, thread = launches[0]
        require(f"queue {queue} opened thread {thread} priority {-index}\n" in log, f"no priority {-index}\n{log}")
        require(f"synchronized thread {thread}\n" in log, f"no synchronize from thread {thread}\n{log}")
    context.note(streams=4, launches=12, lines=log.count("\n"))


def require_hints(context, program):
    program.finish()
    counts = {hint: policy_log(program).count(hint) for hint in HINTS}
    context.note(hints=sum(counts.values()))
    require(counts == HINTS, f"the policy was told {counts}")


@check("hints")
def hints(context):
    inspect = context.given("inspect-policy")
    native = context.start("native", [context.built("hints")])
    require_hints(context, context.embedded(inspect, [context.built("hints")]))
    native.finish()


@check("wheel")
def wheel(context):
    file, inspect = context.given("wheel"), context.given("inspect-policy")
    home = context.folder / "installed"
    context.start("pip", [sys.executable, "-m", "pip", "install", "--no-index", "--target", home, file]).finish()
    env = {"PYTHONPATH": home, "CUGATE_CACHE": context.folder / "cache"}
    cugate = home / "bin/cugate"
    server = ["--", sys.executable, ROOT / "examples/hints/serve.py"]
    embedded = context.start("embedded", [cugate, "run", "--policy", inspect, *server], env)
    # With no arbiter running, this also starts one.
    joining = [cugate, "run", "--priority=10", *context.summarizing("shared"), "--", context.built("nvcc-static")]
    context.start("shared", joining, env).finish()
    context.note(shared_launches=context.summary("shared")["launches"])
    require(context.figures["shared_launches"], "the shared run saw no launch")
    require_hints(context, embedded)


@check("cupti")
def cupti(context):
    trace = context.folder / "trace.json"
    libraries = os.pathsep.join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(building.cupti()[1])]))
    for found, env in ("unaided", {}), ("with-LD_LIBRARY_PATH", {"LD_LIBRARY_PATH": libraries}):
        program = context.embedded("passthrough", [context.built("nvcc-static")], "--cupti", "--trace", trace, env=env)
        program.finish()
        text = trace.read_text()
        context.note(cupti_found=found, exact=text.count('"exact"'), estimated=text.count('"estimated"'))
        if context.figures["exact"]:
            break
    report = context.start("report", [context.args.cugate, "report", trace]).finish()
    require(context.figures["exact"], f"the trace has no exact times\n{program.text('err')}")
    require("cudaLaunchKernel" in report and "fold" in report, f"the report lacks the calls or the kernels\n{report}")


@check("cupti-arbiter", stage=Stage.HEAVY)
def cupti_in_the_arbiters_trace(context):
    traces = [context.folder / name for name in ("job.json", "arbiter.json")]
    arbiter = context.arbiter("--trace", traces[1])
    trainer = arbiter.join("subject", workload("train"), "--cupti", "--trace", traces[0])
    trainer.reply()
    context.wait_for_turn()
    trainer.ask("prepare")
    trainer.ask("window", start=time.monotonic(), seconds=2)
    trainer.finish()
    arbiter.process.stop()
    own, shared = (json.loads(arbiter.command("report", "--json", trace)) for trace in traces)
    context.note(**{key: f"{shared[key]}/{own[key]}" for key in ("launches", "estimated", "dropped")})
    work = [event for event in json.loads(traces[1].read_text()) if event.get("cat") == "kernel"]
    context.note(after_their_call=round(sum(event["args"]["issued"] < event["ts"] for event in work) / len(work), 3))
    require(context.figures["after_their_call"] > 0.9, "the kernels lack the times of their calls")
    require(shared["launches"] == own["launches"] > 0, "the two traces differ")
    require(not shared["estimated"] and shared["api"], "the arbiter's trace has estimates, or no calls")


@check("gpu-time", stage=Stage.QUIET)
def gpu_time(context):
    arbiter = context.arbiter()
    counter = {"CUDA_INJECTION64_PATH": context.built("counter")}
    commands = {
        "resnet50": (workload("train"), {}),
        "matmul": (workload("train", "--model=matmul"), {}),
        "graph": (workload("serve"), {"graph": True, "rate": 120}),
    }
    jobs = {name: arbiter.join(name, command, env=counter) for name, (command, _) in commands.items()}
    for job in jobs.values():
        job.reply()
    jobs["resnet50"].ask("prepare")
    context.wait_for_turn()

    def totals(name):
        theirs = jobs[name].ask("cupti_time")["gpu_time_ns"]
        time.sleep(0.05)
        return arbiter.job(name)["usage"]["gpu_time_ns"], theirs

    for name, (_, window) in commands.items():
        jobs[name].ask("prepare")
        before = totals(name)
        jobs[name].ask("window", start=time.monotonic(), seconds=1.5, **window)
        ours, theirs = (end - begin for begin, end in zip(before, totals(name), strict=True))
        context.note(**{name: round(ours / theirs, 3)})
    require(all(abs(ratio - 1) <= 0.05 for ratio in context.figures.values()), "not within 5% of CUPTI's")


@check("doctor")
def doctor(context):
    context.start("doctor", [context.args.cugate, "doctor"]).finish()


@check("demo", stage=Stage.ALONE)
def demo(context):
    context.wait_for_turn()
    program = context.start("demo", [context.args.cugate, "demo"])
    output = program.finish() + program.text("err")
    name = context.start("nvidia-smi", ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]).finish()
    require(name.splitlines()[0] in output, f"the demo did not name the real GPU\n{output}")
    context.note(lines=output.count("\n"))
