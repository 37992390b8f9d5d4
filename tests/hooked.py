#!/usr/bin/env python3
"""Holds the table of hooks against a cuda.h: tests/hooked.py PATH-OF-CUDA.H

It lists each function there that takes a stream or an executable graph and is neither hooked nor left out on purpose, and each hook whose
number of arguments is not the header's.
"""

import re
import subprocess
import sys
from pathlib import Path

TABLE = Path(__file__).resolve().parents[1] / "host/preload/src/hooks/cuda.rs"

LEFT_OUT = {
    "only reads or sets a property": """
        cuStreamGetPriority cuStreamGetDevice cuStreamGetFlags cuStreamGetId cuStreamGetCtx cuStreamGetGreenCtx
        cuStreamGetDevResource cuStreamGetAttribute cuStreamSetAttribute cuStreamCopyAttributes cuStreamQuery
        cuStreamIsCapturing cuStreamGetCaptureInfo cuStreamUpdateCaptureDependencies
        cuOccupancyMaxPotentialClusterSize cuOccupancyMaxActiveClusters
        cuGraphExecGetFlags cuGraphExecGetId cuGraphNodeGetEnabled""",
    "only orders work, and holding it back could leave a waiter waiting": """
        cuSignalExternalSemaphoresAsync cuWaitExternalSemaphoresAsync
        cuGraphicsMapResources cuGraphicsUnmapResources""",
    "changes where memory is, which the driver also does unasked": """
        cuMemPrefetchAsync cuMemPrefetchBatchAsync cuMemDiscardBatchAsync cuMemDiscardAndPrefetchBatchAsync
        cuStreamAttachMemAsync cuMemMapArrayAsync""",
}


def declared(header):
    """The parameters of each exported function, with and without per-thread default streams."""
    functions = {}
    for flags in [], ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"]:
        text = subprocess.run(["cc", "-E", "-P", *flags, header], check=True, capture_output=True, text=True).stdout
        for name, parameters in re.findall(r"\bCUresult\s+(cu\w+)\s*\(([^;{]*)\)\s*;", text):
            functions[name] = [] if parameters.strip() == "void" else parameters.split(",")
    return functions


def hooked():
    """The number of arguments of each hook."""
    rows = re.findall(r"(cu\w+(?:\s*\|\s*cu\w+)*): \(([^)]*)\)\s*=>", TABLE.read_text())
    return {name: arguments.count(":") for names, arguments in rows for name in re.findall(r"\w+", names)}


def problems(functions, hooks):
    left_out = {name for names in LEFT_OUT.values() for name in names.split()}
    for name, parameters in functions.items():
        takes_stream = re.search(r"\b(CUstream|CUlaunchConfig|CUDA_LAUNCH_PARAMS|CUgraphExec)\b", ",".join(parameters))
        if name in hooks and hooks[name] != len(parameters):
            yield f"{name} has {len(parameters)} arguments, and its hook {hooks[name]}"
        elif takes_stream and name not in hooks and name.partition("_")[0] not in left_out:
            yield f"{name} takes a stream or an executable: hook it in {TABLE.name}, or give a reason in LEFT_OUT"
    for name in sorted(left_out - {name.partition("_")[0] for name in functions if name not in hooks}):
        yield f"{name} is in LEFT_OUT, but is hooked or not in the header"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    functions, hooks = declared(sys.argv[1]), hooked()
    print(f"{len(functions)} functions in the header, {len(functions.keys() & hooks.keys())} of them hooked")
    sys.exit("\n".join(problems(functions, hooks)) or None)
