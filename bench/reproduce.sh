#!/usr/bin/env bash
# Measures the published results again, and redraws plots/. Keep the machine otherwise idle.
#   bench/reproduce.sh [DATA ...] [--work DIR] [STEP ...]
#   --aida TSV (may be repeated) and --pprforned PATH    AIDA's text, and its candidates
#   --wned PATH and --genre PATH                         cross-domain documents, and candidates
#   --litbank PATH, --gum PATH                           coreference
# A step that lacks its data is left out. The same command resumes from --work (default:
# runs/reproduce); remove that folder to start afresh. The step `plots` needs only results/.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
results=$root/results work=$root/runs/reproduce
aida=() pprforned= wned= genre= litbank= gum= chosen=() missed=
steps=(
    default candidates mentions map training
    prepare encoders ablations cross-domain spacy litbank-models gum
    aida aida-reference frontier coref-mentions litbank targets plots
)
# These compare no times, so they run beside `encoders`, which keeps one core busy for as long.
beside_encoders=(ablations cross-domain spacy litbank-models gum)

refuse() { echo "reproduce.sh: $1" >&2; exit 2; }
python() { "$root/run" "$@"; }
bench() { python "$root/bench/$1.py" "${@:2}"; }

check() { # a missed target (exit code 1) is a result too, and must not stop the other steps
    "$@" || { (($? == 1)) && missed=$step; }
}

publish() { # the records only: figures and the report are drawn from them
    rm -rf "${results:?}/$step"
    mkdir -p "$results/$step"
    for name; do cp -r "$work/$step/$name" "$results/$step/"; done
}

sweep() {
    python -m dcabench.sweep --device cpu "$@" --out "$work/$step"
    publish run.json points results.csv
}

trained() { # sets `models` to the flags for these systems of the study's first seed
    models=()
    for name; do models+=(--checkpoint "$work/ablations/checkpoints/seed-0/$name"); done
}

step-default() { sweep --candidates 5..35; }
# Few documents keep a set short, so that its sizes take turns together; more sets add precision.
step-candidates() {
    sweep --backends tuned --candidates 5..160:x2 --mentions 100 --documents 2 --processes 8
}
step-mentions() {
    sweep --backends tuned --mentions 50..1600:x2 --candidates 8 --documents 2 --processes 6 \
        --set history_limit=none,20
}
# A 99th percentile takes 200 calls. The report's chooser answers from this run at most sizes.
step-map() {
    sweep --methods dca,deep-ed,ment-norm,local,prior --backends tuned --candidates 5..80:x2 \
        --mentions 10..160:x2 --documents 50 --processes 4
}
step-training() { sweep --phase train --candidates 5,10,20,35; }

step-prepare() {
    [ -d "$work/aida-text" ] || python -m dcabench.prepare "${aida[@]/#/--corpus=aida:}" \
        --kb "pprforned:$pprforned" --out "$work/aida-text"
}
step-ablations() {
    python -m dcabench.ablate --workload "$text" --seeds 3 --processes 2 --out "$work/$step"
    publish study.json trials.csv
}
step-cross-domain() {
    check bench cross_domain --workload "$text" --study "$work/ablations" --wned "$wned" \
        --genre "$genre" --work "$work/$step" --processes 2 --out "$results/cross_domain.json"
}
step-encoders() {
    bench encoder_accuracy --workload "$text" --checkpoints "$work/$step" \
        --out "$results/encoder_accuracy.json"
}
step-spacy() {
    python -m venv "$work/spacy-env"
    (cd "$root" && "$work/spacy-env/bin/pip" install --quiet -r "$spacy/requirements.txt")
    "$work/spacy-env/bin/python" -m spacy train "$spacy/config.cfg" --code "$spacy/workload.py" \
        --paths.workload "$work/aida-text" --output "$work/spacy-model"
}
step-aida() {
    trained local dca-sl deep-ed ment-norm
    sweep --workload "$text" --methods prior,local,dca,deep-ed,ment-norm --backends tuned \
        --candidates 5..35 "${models[@]}"
}
step-aida-reference() {
    trained dca-sl deep-ed ment-norm
    sweep --workload "$text" --backends reference --candidates 35 "${models[@]}"
}
step-frontier() {
    trained local dca-sl deep-ed ment-norm
    for name in {bi,cross,dca,deep-ed,ment-norm}-encoder; do
        models+=(--checkpoint "$work/encoders/$name-0")
    done
    local run
    printf -v run '%q ' "$work/spacy-env/bin/python" "$spacy/link.py" "$work/spacy-model/model-best"
    sweep --workload "$text" --backends tuned --candidates 35 "${models[@]}" \
        --methods dca,deep-ed,ment-norm,prior,local,bi-encoder,cross-encoder,command \
        --set title=spaCy "run=$run"
}

step-coref-mentions() { sweep --task coref --mentions 50..800:x2; }
step-litbank-models() {
    for name in pairwise {,de}centralized {,de}centralized-oracle; do
        local settings=()
        [[ $name == *-oracle ]] && settings=(--set evidence=oracle)
        python -m dcabench.train --method "${name%-oracle}" "${settings[@]}" \
            --workload "conll:$litbank" --out "$work/$step/$name"
    done
}
step-litbank() {
    local folders=("$work"/litbank-models/*/)
    sweep --workload "conll:$litbank" --candidates 20 "${folders[@]/#/--checkpoint=}"
}
step-gum() { bench gum_scores "$gum" --out "$results/gum_scores.json"; }

step-targets() {
    check bench targets --prepared "$work/aida-text" >"$results/targets.txt"
    check bench coref_targets >"$results/coref_targets.txt"
    check bench overhead >"$results/overhead.txt"
    check bench adapter_cost
    check bench encoder_speed --workload "$text" --out "$results/encoder_speed.txt"
}

step-plots() { bench publish "$results" "$root/plots"; }

lacks() { # prints the flags that a step needs and was not given
    case $1 in
    cross-domain) [ -n "$wned" ] && [ -n "$genre" ] || echo "--wned and --genre" ;;&
    prepare | ablations | cross-domain | encoders | spacy | aida* | frontier | targets)
        ((${#aida[@]})) && [ -n "$pprforned" ] || echo "--aida and --pprforned"
        ;;
    litbank*) [ -n "$litbank" ] || echo --litbank ;;
    gum) [ -n "$gum" ] || echo --gum ;;
    esac | head -n 1
}

while (($#)); do
    case $1 in
    --aida | --pprforned | --wned | --genre | --litbank | --gum | --work)
        (($# > 1)) || refuse "$1 needs a path"
        [ "$1" = --work ] || [ -e "$2" ] || refuse "$1: $2 does not exist"
        if [ "$1" = --aida ]; then aida+=("$2"); else declare "${1#--}=$2"; fi
        shift
        ;;
    -h | --help) sed -n '2,8s/^# //p' "$0"; echo "Steps, in order: ${steps[*]}"; exit ;;
    *)
        [[ " ${steps[*]} " == *" $1 "* ]] || refuse "unknown step '$1'; valid: ${steps[*]}"
        chosen+=("$1")
        ;;
    esac
    shift
done
for step in "${chosen[@]}"; do
    [ -z "$(lacks "$step")" ] || refuse "$step needs $(lacks "$step")"
done
((${#chosen[@]})) || chosen=("${steps[@]}")

run_step() {
    echo "== $step" >&2
    local start=$SECONDS
    "step-$step"
    echo "== $step took $((SECONDS - start)) s" >&2
    [ "$missed" = "$step" ] || touch "$work/done/$step" # a crash exits with 1 too
}

wait_for_encoders() {
    [ -z "$encoders" ] || wait "$encoders"
    encoders=
}

text=jsonl:$work/aida-text spacy=$root/examples/spacy_linker encoders=
trap '[ -z "$encoders" ] || kill -- "-$encoders" 2>/dev/null' EXIT
mkdir -p "$work/done" "$results"
for step in "${chosen[@]}"; do
    [[ " ${beside_encoders[*]} " == *" $step "* ]] || wait_for_encoders
    if [ -n "$(lacks "$step")" ]; then
        echo "== $step: left as it is, without $(lacks "$step")" >&2
    elif [ "$step" != plots ] && [ -f "$work/done/$step" ]; then
        echo "== $step: done before; remove $work/done/$step to go over it again" >&2
    elif [ "$step" = encoders ]; then
        python -c '' # sets up .venv, which two steps must not do at once
        set -m # a process group of its own, which the trap can stop whole
        run_step </dev/null &
        encoders=$!
        set +m
    else
        run_step
    fi
done
wait_for_encoders
[ -z "$missed" ]
