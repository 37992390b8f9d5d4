"""Programs size themselves to a cap, and a strict cap holds on the card."""

import re
import shutil
import sys

from rig import workload
from rig.process import require

from gpu import building
from gpu.context import Skipped, Stage, check

MIB = 1 << 20
CAP = 4096
SLACK = 64
FRAMEWORKS = {
    "torch": ("torch", {}),
    "segments": ("torch", {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}),
    "async": ("torch", {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}),
    "jax": ("jax", {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}),
    "jax-growing": ("jax", {}),
    "cupy": ("cupy", {}),
    "cupy-async": ("cupy_async", {}),
}


def on_card(context):
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(context.start("nvidia-smi", query).finish())


def start_filling(arbiter, framework, env, *flags):
    command = [sys.executable, building.PROGRAMS / "fill_memory.py", framework]
    capped = arbiter.join("capped", command, f"--memory={CAP}MiB", *flags, env=env)
    capped.reply()
    return capped


def fill(context, arbiter, capped):
    capped.send("fill")
    filled = capped.reply()
    job = arbiter.job("capped")
    held = job["usage"]["memory_bytes"] // MIB
    context.note(
        sees_mib=filled["total"], got_mib=filled["allocated"], status_mib=held, refusals=job["memory_refusals"]
    )
    context.note(nvml_used_mib=filled["nvml"][0], error=filled["refusal"].partition(":")[0])
    require(
        re.search("OutOfMemory|RESOURCE_EXHAUSTED|MemoryAllocation", filled["refusal"]),
        f"not the usual error\n{filled}",
    )
    require(CAP // 4 <= filled["allocated"] <= filled["total"] <= CAP, "the cap did not hold, or was not reported")
    require(filled["allocated"] <= held <= CAP + SLACK * job["memory_strict"], "status reports the wrong amount")
    for view in "nvml", "nvidia-smi":
        used, total = filled[view]
        require(total == CAP and abs(used - held) <= SLACK, f"{view} says {used} of {total} MiB")


def recover(capped):
    capped.send("free")
    require(capped.reply()["recovered"], "it could not compute after freeing")
    capped.finish()


def sized(context, framework, env):
    arbiter = context.arbiter()
    capped, neighbour = start_filling(arbiter, framework, env), context.rival(arbiter, priority=0)
    fill(context, arbiter, capped)
    neighbour.send("allocate")
    require(neighbour.reply()["total"] > 2 * CAP * MIB, "the neighbour sees the cap too")
    recover(capped)


def require_within_cap(context, before):
    context.note(on_card_mib=on_card(context) - before)
    require(context.figures["on_card_mib"] <= CAP + SLACK, "the job takes more of the card than its cap")


def strict(context, framework, env):
    arbiter = context.arbiter()
    capped = start_filling(arbiter, framework, env, "--memory-strict")
    context.wait_for_turn()
    before = on_card(context)
    fill(context, arbiter, capped)
    require_within_cap(context, before)
    recover(capped)


for name, case in FRAMEWORKS.items():
    check(f"memory-{name}", *case)(sized)
    check(f"strict-{name}", *case, stage=Stage.ALONE)(strict)


@check("memory-llama", False, stage=Stage.HEAVY)
@check("strict-llama", True, stage=Stage.ALONE)
def llama(context, is_strict):
    """The model is larger than the cap, so the server has to keep some layers on the host."""
    if not shutil.which("llama-server"):
        raise Skipped("needs llama-server on PATH")
    context.wait_for_turn()
    context.allow(120)
    arbiter, before = context.arbiter(), on_card(context)
    server = arbiter.join("capped", workload("llama", "--fit"), f"--memory={CAP}MiB", *["--memory-strict"] * is_strict)
    server.reply()
    server.ask("outcome", steps=1)
    job = arbiter.job("capped")
    context.note(status_mib=job["usage"]["memory_bytes"] // MIB, launches=job["usage"]["launches"])
    require(CAP // 2 <= context.figures["status_mib"] <= CAP and not job["memory_refusals"], "it did not size itself")
    if is_strict:
        require_within_cap(context, before)
    server.finish()
