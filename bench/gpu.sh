#!/usr/bin/env bash
# Measures on a GPU with no network, most important first. A call takes 9 minutes at most, and the
# next one goes on from its archive.
#   bench/gpu.sh wheels       beforehand, on a machine with a network: fetch what may be missing
#   bench/gpu.sh [--out DIR]  on the machine with the GPU
#   bench/gpu.sh --rehearse   each kind of step, small, on the CPU
# PYTHON is an interpreter that has PyTorch, the usual scientific packages and optionally Triton.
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
