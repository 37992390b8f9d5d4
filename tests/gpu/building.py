"""Builds the programs of the checks with nvcc."""

import shutil
import sysconfig
from pathlib import Path

from rig import ROOT
from rig.process import Failure, require

PROGRAMS = ROOT / "tests/gpu/programs"


def toolkit():
    nvcc = shutil.which("nvcc")
    require(nvcc, "nvcc is not on PATH; install the CUDA toolkit")
    return Path(nvcc).resolve().parents[1]


def cupti():
    """The folders of CUPTI's headers and library. PyTorch's copy comes first, since a process can have only one."""
    for home in Path(sysconfig.get_path("purelib"), "nvidia/cu13"), toolkit(), toolkit() / "extras/CUPTI":
        for library in home.glob("lib*/libcupti.so.13"):
            if (home / "include/cupti.h").exists():
                return home / "include", library.parent
    raise Failure("CUPTI 13 was not found; pip install nvidia-cuda-cupti")


def arguments(name):
    launches = PROGRAMS / "launches.cu"
    match name:
        case "counter":
            headers, library = cupti()
            linking = f"-L{library}", "-l:libcupti.so.13", f"-Xlinker=-rpath={library}"
            return PROGRAMS / "counter.cpp", "-shared", "-cudart=none", "-Xcompiler=-fPIC", f"-I{headers}", *linking
        case "nvcc-static":
            return (launches,)
        case "nvcc-shared":
            return launches, "-cudart=shared", f"-Xlinker=-rpath={toolkit() / 'lib64'}"
        case "nvcc-per-thread":
            return launches, "--default-stream=per-thread"
        case "old_runtime":
            return PROGRAMS / "old_runtime.c", "-cudart=none", "-ldl"
        case "add":
            return PROGRAMS / "add.cu", "-fatbin", "--no-compress"
        case "runtime_api":
            return PROGRAMS / "runtime_api.cu", "-Wno-deprecated-declarations"
        case "top-k" | "thread-per-stream":
            return (ROOT / "examples" / name / "main.cu",)
        case "hints":
            return ROOT / "examples/hints/serve.cu", f"-I{ROOT / 'host/include'}"
        case _:
            return (PROGRAMS / f"{name}.cu",)


def architecture(context):
    query = context.start("nvidia-smi", ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"])
    return "sm_" + query.finish().split()[0].replace(".", "")


def build(context, name):
    output = context.folder / name
    # Old runtimes get PTX alone, which only the driver has to understand.
    target = "compute_75" if name == "add" else context.shared("architecture", architecture)
    context.start("nvcc", [toolkit() / "bin/nvcc", f"-arch={target}", "-o", output, *arguments(name)]).finish()
    return output
