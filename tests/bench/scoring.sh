#!/bin/bash
# scoring.sh BUILD: trains the default model and a large one, and times libsounder-score on new lines.
set -euo pipefail
build=$1
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

"$build/bin/sounder" synth --examples 500000 --seed 1 --output "$work/train"
"$build/bin/sounder" synth --examples 100000 --seed 2 --output "$work/lines"
for flags in "--model=deepfm" "--model=dnn --dim=10 --hidden=400,400,400"; do
    rm -rf "$work/saved"
    # shellcheck disable=SC2086 # a word for each flag
    "$build/bin/trainer" $flags --train "$work/train" --checkpoints "$work/saved" 2>"$work/log"
    "$build/bin/sounder" export --from "$work/saved" --output "$work/model" 2>"$work/log"
    echo "$flags: $(du -m "$work/model" | cut -f1) MiB"
    "$build/tests/bench/scoring" "$work/model" "$work/lines"
done
