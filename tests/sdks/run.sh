#!/usr/bin/env bash
# Runs the native tests of the Python and JavaScript SDKs, with the tools of .ci/install-toolchains.
set -euo pipefail
cd "$(dirname "$0")"

PYTHONPATH=../../policies/sdk/python python3 -m unittest discover --start-directory python
