#!/usr/bin/env bash
# From the bundle that `make bundle` builds: the CUDA tests, in stages. See --help.
exec python3 "$(dirname "$0")/benches/check_gpu.py" "$@"
