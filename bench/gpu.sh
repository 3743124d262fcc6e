#!/usr/bin/env bash
# Runs the GPU tests and sweeps in under 8 minutes with no network, and packs the run folders:
#   bench/gpu.sh wheels       beforehand, on a machine with a network: fetch what may be missing
#   bench/gpu.sh [--out DIR]  on the machine with the GPU
#   bench/gpu.sh --rehearse   the same steps, small, on the CPU
# PYTHON is an interpreter that has PyTorch, Numba and, for the fused kernels, Triton.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=python3
[ -x "$root/.venv/bin/python" ] && python=$root/.venv/bin/python
python=${PYTHON:-$python}
export PYTHONUNBUFFERED=1

if [ "${1:-}" = wheels ]; then
    exec "$python" "$root/bench/gpu_wheels.py" fetch "${@:2}"
fi

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
"$python" "$root/bench/gpu_wheels.py" install "$site"
PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH} "$python" "$root/bench/gpu_run.py" --spent "$SECONDS" "$@"
