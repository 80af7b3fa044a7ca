#!/usr/bin/env bash
# usage: count-early.sh SHUFFLE_DIR PARTITION
# Counts the lines of one partition, taking in each map as soon as it commits.
# It prints nothing unless every map has come.
set -euo pipefail
shuffle=$1 partition=$2
[[ -e $shuffle/.status ]] || { echo "$shuffle is not on a live shufflefs mount" >&2 && exit 1; }

# shellcheck disable=SC2002 # a signal can interrupt a read of .wait, and cat tries again
counts=$(cat "$shuffle/.wait" | while read -r map; do
    if [[ $map != complete ]]; then
        cat "$shuffle/.reduce/$partition@$map" || exit
        echo "partition $partition has map $map" >&2
    fi
done | awk '{ count[$0]++ } END { for (line in count) print count[line], line }')
[[ -z $counts ]] || printf '%s\n' "$counts"
