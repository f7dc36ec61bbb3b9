#!/bin/bash
# daily.sh [DAY [OPTION]...]: awaits a day's data, trains on from the current model, and publishes the
# result if it passes the gates. DAY is YYYY-MM-DD, and yesterday by default.
#
#   data/DAY/{train,test,_SUCCESS}   written by you
#   days/DAY/                        checkpoints, summary and model.safetensors
#   current                          a link to the day that is published
set -euo pipefail
job=${DAILY_JOB:-$(dirname "$(readlink -f "$0")")/daily.env}
root=${DAILY_ROOT:-/srv/sounder}
day=$(date --date="${1:-yesterday}" +%F)
data=$root/data/$day
work=$root/days/$day

# One day at a time, since each starts from the one before.
mkdir -p "$root/days"
exec 9<"$root/days"
flock 9

current=$(basename "$(readlink "$root/current" || true)")
if [[ -n $current && ! -d $root/current ]]; then
    echo "$root/current points at $current, which is gone; point it at an earlier day, or remove it" >&2
    exit 2
elif [[ -e $work/published || $current == "$day" ]]; then
    echo "$day has been published already"
    exit 0
elif [[ $current > $day ]]; then
    echo "$day is older than the published model, of $current" >&2
    exit 2
fi

mkdir -p "$work"
sounder run --config "$job" --wait-for "$data/_SUCCESS" --train "$data/train" --test "$data/test" \
    --continue-from "${current:+$root/days/$current/saved}" --checkpoints "$work/saved" \
    --summary "$work/summary.json" "${@:2}"
sounder export --from "$work/saved" --output "$work/model.safetensors"
ln -sfn "days/$day" "$root/current"
touch "$work/published"
echo "published $day"
