#!/usr/bin/env bash
# Measures the published results again, and redraws plots/. Keep the machine otherwise idle.
#   bench/reproduce.sh [DATA ...] [--work DIR] [STEP ...]
#   --wikipedia DIR, from bench/wikipedia.py; --aida TSV; --wned, --ncbi and --medic PATH    linking
#   --spacy PYTHON, of an environment with examples/spacy_linker/requirements.txt
#   --litbank PATH, --gum PATH    coreference
# A step that lacks its data is left out. The same command resumes from --work (default:
# runs/reproduce); remove that folder to start afresh. The step `plots` needs only results/.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
results=$root/results work=$root/runs/reproduce
wikipedia= aida= wned= ncbi= medic= spacy= litbank= gum= chosen=() missed=
# These compare no times, so they run beside the longest training, `ablations`.
beside_study=(models spacy encoder litbank-models gum)
steps=(
    prepare ablations "${beside_study[@]}"
    knowledge-base pipeline raw frontier load aida
    candidates mentions map training litbank targets queueing plots
)

refuse() { echo "reproduce.sh: $1" >&2; exit 2; }
python() { "$root/run" "$@"; }
bench() { python "$root/bench/$1.py" "${@:2}"; }

check() { # a missed target (exit code 1) is a result too, and must not stop the other steps
    "$@" || { (($? == 1)) && missed=$step; }
}

publish() { # the records only: figures and the report are drawn from them
    rm -rf "${results:?}/$step"
    mkdir -p "$results/$step"
    for name; do cp -r "$out/$name" "$results/$step/"; done
}

sweep() {
    python -m dcabench.sweep --device cpu "$@" --out "$out"
    publish run.json points results.csv
}

knowledge_base() {
    bench knowledge_base --wikipedia "$wikipedia" --aida "$aida" --wned "$wned" --ncbi "$ncbi" \
        --medic "$medic" --work "$work" "$@"
}

sweep_trained() { # the methods, with commas, and further flags
    local models=()
    for name in ${1//,/ }; do
        [ ! -d "$work/aida-$name" ] || models+=(--checkpoint "$work/aida-$name")
    done
    sweep --workload "$text" --methods "$1" "${models[@]}" "${@:2}"
}

step-prepare() { check knowledge_base --only preparing; }
step-models() { check knowledge_base --only accuracy dump; }
step-ablations() { # the models that decide a claim, and DCA-RL
    python -m dcabench.ablate --workload "$text" --seeds 5 --processes 2 --out "$out" \
        --only prior local deep-ed ment-norm dca-sl dca-rl dca-sl-{hops,attention,order}-'*'
    publish study.json trials.csv
}
step-spacy() {
    "$spacy" -m spacy train "$example/config.cfg" --code "$example/workload.py" \
        --paths.workload "$work/aida" --output "$work/spacy-model"
}
step-encoder() {
    python -m dcabench.train --method dca --set local_model=encoder --workload "$text" \
        --out "$work/dca-encoder"
    python -m dcabench.evaluate --workload "$text" --candidates 30 --json \
        --checkpoint "$work/aida-dca" --checkpoint "$work/dca-encoder" >"$results/encoder.json"
}

step-knowledge-base() {
    check knowledge_base --out "$results/knowledge_base.json" >"$results/knowledge_base.txt"
}
step-pipeline() {
    check bench pipeline "$text" "$work/aida-dca" --spacy "$spacy_run" --detector "$bert" \
        >"$results/pipeline.txt"
}
step-raw() { sweep_trained "$linkers" --backends tuned --candidates 30 --input raw; }
step-frontier() {
    sweep_trained "$linkers,command" --backends tuned --candidates 30 --documents 20 --quick \
        --detector "dictionary,$bert" --set title=spaCy "run=$spacy_run"
}
step-load() {
    sweep_trained dca --backends tuned --candidates 30 --input raw --rate 25..400:x2 \
        --workers 1,2 --p99 50ms
}
step-aida() { sweep_trained "$linkers" --backends tuned --candidates 5..35; }

# Few documents keep a set short, so that its sizes take turns together; more sets add precision.
step-candidates() {
    sweep --backends tuned --candidates 5..160:x2 --mentions 100 --documents 2 --processes 8
}
step-mentions() {
    sweep --backends tuned --mentions 50..1600:x2 --candidates 8 --documents 2 --processes 4 \
        --set history_limit=none,20
}
# A 99th percentile takes 200 calls. The report's chooser answers from this run at most sizes.
step-map() {
    sweep --methods dca,deep-ed,ment-norm,local,prior --backends tuned --candidates 5..40:x2 \
        --mentions 10..80:x2 --documents 50 --processes 4
}
step-training() { sweep --phase train --candidates 5,10,20,35; }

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
    check bench targets floors references memory >"$results/targets.txt"
    check bench adapter_cost
}
step-queueing() { check bench calibrate --only load --out "$results/queueing.json"; }

step-plots() { bench publish "$results" "$root/plots"; }

lacks() { # prints the first flag that a step needs and was not given
    local needs=()
    case $1 in
    spacy | pipeline | frontier) needs=(spacy) ;;&
    prepare | ablations | models | spacy | encoder | knowledge-base | pipeline | raw | frontier | load | aida)
        needs+=(wikipedia aida wned ncbi medic)
        ;;
    litbank*) needs=(litbank) ;;
    gum) needs=(gum) ;;
    esac
    for flag in "${needs[@]}"; do
        [ -n "${!flag}" ] || { echo "--$flag" && return; }
    done
}

while (($#)); do
    case $1 in
    --wikipedia | --aida | --wned | --ncbi | --medic | --spacy | --litbank | --gum | --work)
        (($# > 1)) || refuse "$1 needs a path"
        [ "$1" = --work ] || [ -e "$2" ] || refuse "$1: $2 does not exist"
        declare "${1#--}=$2"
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
    local start=$SECONDS out=$work/runs/$step
    "step-$step"
    echo "== $step took $((SECONDS - start)) s" | tee -a "$work/times.txt" >&2
    [ "$missed" = "$step" ] || touch "$work/done/$step" # a crash exits with 1 too
}

wait_for_study() {
    [ -z "$study" ] || wait "$study"
    study=
}

text=jsonl:$work/aida example=$root/examples/spacy_linker linkers=dca,deep-ed,ment-norm,local,prior
bert=dslim/bert-base-NER
printf -v spacy_run '%q ' "$spacy" "$example/link.py" "$work/spacy-model/model-best"
study=
trap '[ -z "$study" ] || kill -- "-$study" 2>/dev/null' EXIT
mkdir -p "$work/done" "$results"
for step in "${chosen[@]}"; do
    [[ " ${beside_study[*]} " == *" $step "* ]] || wait_for_study
    if [ -n "$(lacks "$step")" ]; then
        echo "== $step: left as it is, without $(lacks "$step")" >&2
    elif [ "$step" != plots ] && [ -f "$work/done/$step" ]; then
        echo "== $step: done before; remove $work/done/$step to go over it again" >&2
    elif [ "$step" = ablations ]; then
        python -c '' # sets up .venv, which two steps must not do at once
        set -m # a process group of its own, which the trap can stop whole
        run_step </dev/null &
        study=$!
        set +m
    else
        run_step
    fi
done
wait_for_study
[ -z "$missed" ]
