#!/usr/bin/env bash
# Early stopping on a suite of curve tables:
#     benchmarks/curves.sh TABLES OUT tuning|check ours|peers|cqr [options of `bench curves`]
# Each part writes OUT/SUITE/TABLE.PART.csv. Then: python benchmarks/curve_figures.py OUT/SUITE
# Choose methods and settings on the tuning suite alone.
set -euo pipefail
tables=$1 out=$2 suite=$3 part=$4 spaces=$(dirname "$0")/spaces
shift 4

# Each entry has a table, its space, and the direction where lower is better.
case $suite in
    tuning) entries=(
        lcbench_{higgs,Fashion-MNIST,christine,helena}" lcbench --minimize"
        "taskset_imdb_patch32_GRU128_bs128 taskset --minimize"
        "baker_deep_resnets_tinyimagenet deep_resnets"
    ) ;;
    check) entries=(
        lcbench_{covertype,airlines,MiniBooNE}" lcbench --minimize"
        "taskset_imdb_patch32_IRNN64_relu_avg_bs128 taskset --minimize"
    ) ;;
    *) echo "The suite is tuning or check, not $suite." >&2 && exit 2 ;;
esac
case $part in
    ours)
        options=(--method={full,stopping,resumable})
        for budget in ${BUDGETS:-5 7 10 14 20}; do options+=(--budget "$budget"); done
        ;;
    peers) options=(--method={tpe,tpe+median,tpe+asha,tpe+hyperband,one-step}) ;;
    cqr) options=(--method cqr) ;;
    *) echo "The part is ours, peers or cqr, not $part." >&2 && exit 2 ;;
esac

mkdir -p "$out/$suite"
for entry in "${entries[@]}"; do
    read -r name space direction <<<"$entry"
    file=$out/$suite/$name.$part.csv
    archsift bench curves --space "$spaces/$space.toml" --table "$tables/$name.csv.gz" \
        ${direction:+"$direction"} --keep "$out/keep" "${options[@]}" "$@" >"$file.part"
    mv "$file.part" "$file"
done
