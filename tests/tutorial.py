#!/usr/bin/env python3
"""Follows docs/writing-policies.md in the current folder, with the cugate on PATH.

A block that names a file is written there. A `sh` block is run, and must end in failure if it is marked `fails`. Each
line of a `text` block must be in the output of the commands before it. The page's plot must be the one that is drawn.
"""

import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run(script, fails):
    """Of a block that fails, only the last command may."""
    *first, last = script.replace("\\\n", "").splitlines()
    script = "\n".join([*first, f"if {last}; then exit 1; fi" if fails else last])
    done = subprocess.run(["bash", "-ec", f"exec 2>&1\n{script}"], text=True, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(f"{done.stdout}\nthe tutorial's commands did not end as it says:\n{script}")
    return done.stdout


def main():
    output = ""
    for language, mark, text in BLOCK.findall((DOCS / "writing-policies.md").read_text()):
        if language == "text":
            if missing := [line for line in text.splitlines() if line not in output]:
                sys.exit(f"{output}\nthe tutorial shows lines that were not printed: {missing}")
        elif language != "sh":
            Path(mark).write_text(text)
        elif mark == "gpu":
            print("NOT RUN: the tutorial's commands that need a GPU")
        else:
            output = run(text, mark == "fails")
    if Path("shares.svg").read_text() != (DOCS / "tutorial-plot.svg").read_text():
        sys.exit("the plot has changed; follow the tutorial, and copy shares.svg to docs/tutorial-plot.svg")
    print("the tutorial works")


if __name__ == "__main__":
    main()
