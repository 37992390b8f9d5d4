"""Builds the C programs of tests/clients. They are linked with the simulated driver, and load the real one."""

import subprocess

from rig import ROOT


def build_client(cugate, name, folder):
    simulated = subprocess.check_output([cugate, "library", "--simulated-gpu"], text=True).strip()
    source = ROOT / "tests/clients" / name
    linking = "-pthread", "-ldl", f"-L{simulated}", "-l:libcuda.so.1"
    subprocess.run(["cc", "-O1", "-o", folder / name, *source.glob("*.c"), *linking], cwd=source, check=True)
    return folder / name
