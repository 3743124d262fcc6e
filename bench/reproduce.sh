#!/usr/bin/env bash
# Measures everything in results/ again, and redraws plots/. Run it with the machine otherwise idle.
#   bench/reproduce.sh [--aida PATH] [--litbank PATH] [--gum PATH] [--work DIR] [STEP ...]
#   bench/reproduce.sh plots    redraws from results/ alone
# Steps that need real data are left out unless its path is given. Unfinished runs and trained
# models are kept in --work (default: runs/reproduce); remove that folder to start afresh.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$root/runs/reproduce aida= litbank= gum= chosen=() missed=0
steps=(
    linking-candidates linking-mentions linking-map linking-history linking-training
    ablations aida aida-reference coref-mentions coref-candidates litbank gum
    targets calibration gate plots
)

refuse() { echo "reproduce.sh: $1" >&2; exit 2; }
python() { "$root/run" "$@"; }

publish() { # the records only: figures and the report are drawn from them
    rm -rf "$root/results/$step"
    mkdir -p "$root/results/$step"
    for name; do cp -r "$work/$step/$name" "$root/results/$step/"; done
}

sweep() { # more processes than the default, for narrow intervals on a noisy machine
    python -m dcabench.sweep --device cpu --processes 10 "$@" --out "$work/$step"
    publish run.json points results.csv
}

check() { # a missed target is a result too, and must not stop the other steps
    python "$root/bench/$1.py" "${@:2}" | tee "$root/results/$1${suffix:-}.txt" || missed=1
}

step-linking-candidates() { sweep --candidates 5..35; }
step-linking-mentions() { sweep --mentions 10..320:x2 --candidates 8; }
step-linking-map() {
    sweep --candidates 5..80:x2 --mentions 10..160:x2 --documents 2 --memory-limit 2GiB \
        --processes 5
}
step-linking-history() {
    sweep --methods dca --backends tuned --set history_limit=none,20 \
        --mentions 50..1600:x2 --candidates 8
}
step-linking-training() { sweep --phase train --candidates 5,10,20,35; }

step-ablations() {
    python -m dcabench.ablate --workload "aida:$aida" --seeds 5 --processes 2 --out "$work/$step"
    publish study.json trials.csv
}
step-aida() {
    local flags=()
    for name in local dca-sl dca-rl deep-ed ment-norm; do
        flags+=(--checkpoint "$work/ablations/checkpoints/seed-0/$name")
    done
    sweep --workload "aida:$aida" --methods prior,local,dca,deep-ed,ment-norm --backends tuned \
        --candidates 5..35 --processes 6 "${flags[@]}"
}
step-aida-reference() {
    sweep --workload "aida:$aida" --backends reference --candidates 5..35:10 --processes 4
}

step-coref-mentions() { sweep --task coref --mentions 50..800:x2; }
step-coref-candidates() { sweep --task coref --candidates 5..80:x2 --mentions 300; }
step-litbank() {
    local flags=() name start times=$work/litbank-training.csv
    [ -f "$times" ] || echo "model,train_seconds" >"$times"
    for name in pairwise {,de}centralized {,de}centralized-oracle; do
        local model=$work/litbank-models/$name settings=()
        [[ $name == *-oracle ]] && settings=(--set evidence=oracle)
        if [ ! -f "$model/model.safetensors" ]; then
            rm -rf "$model" # a resumed training could not be timed
            start=$SECONDS
            python -m dcabench.train --method "${name%-oracle}" "${settings[@]}" \
                --workload "conll:$litbank" --out "$model"
            echo "$name,$((SECONDS - start))" >>"$times"
        fi
        flags+=(--checkpoint "$model")
    done
    sweep --workload "conll:$litbank" --candidates 2,5,10,20 "${flags[@]}"
    cp "$times" "$root/results/litbank/training.csv"
}

step-gum() { python "$root/bench/gum_scores.py" "$gum" --out "$root/results/gum_scores.json"; }

step-targets() { # the kernels differ by instruction set, so each set keeps its own files
    local suffix
    suffix=-$(python -c 'import torch; print(torch.backends.cpu.get_cpu_capability().lower())')
    check targets; check coref_targets; check overhead
}
step-calibration() { check calibrate --out "$root/results/calibration.json"; }
step-gate() { check gate_trial --out "$root/results/gate_trial.json"; }

step-plots() {
    rm -rf "$root/plots"
    for folder in "$root"/results/*/; do
        python -m dcabench.plot "$folder" --out "$root/plots/$(basename "$folder")" >/dev/null
    done
    python -m dcabench.report "$root/results" --out "$root/plots/report.html" \
        --tables "$root/plots/tables"
}

lacks() {
    case $1 in
    ablations | aida*) [ -n "$aida" ] || echo --aida ;;
    litbank) [ -n "$litbank" ] || echo --litbank ;;
    gum) [ -n "$gum" ] || echo --gum ;;
    esac
}

while (($#)); do
    case $1 in
    --aida | --litbank | --gum | --work)
        (($# > 1)) || refuse "$1 needs a folder"
        declare "${1#--}=$2"
        shift
        ;;
    -h | --help) sed -n '2,6s/^# //p' "$0"; echo "Steps: ${steps[*]}"; exit ;;
    *)
        [[ " ${steps[*]} " == *" $1 "* ]] || refuse "unknown step '$1'; valid: ${steps[*]}"
        chosen+=("$1")
        ;;
    esac
    shift
done
for step in "${chosen[@]}"; do
    [ -z "$(lacks "$step")" ] || refuse "$step needs $(lacks "$step") PATH"
done
((${#chosen[@]})) || chosen=("${steps[@]}")

mkdir -p "$work" "$root/results"
for step in "${chosen[@]}"; do
    if [ -n "$(lacks "$step")" ]; then
        echo "== $step: left as it is, without $(lacks "$step")" >&2
    else
        echo "== $step" >&2
        "step-$step"
    fi
done
exit "$missed"
