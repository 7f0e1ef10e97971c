#!/usr/bin/env bash
# The manual's tables of limits and fronts: benchmarks/tradeoffs.sh TABLES OUT
set -euo pipefail
tables=$1 out=$2
mkdir -p "$out"
bench() { archsift bench tradeoff --keep "$out/peers" "$@"; }
for data in cifar10 cifar100; do
    for device in edgegpu raspi4; do
        for percentile in "" 10 30 50; do
            bench --space nasbench201 --table "$tables/nasbench201_$data.csv.gz" \
                --cost "latency_${device}_ms" ${percentile:+--percentile "$percentile"} \
                >"$out/$data-$device-${percentile:-front}.csv"
        done
    done
done
for limit in 2e6 5e6 1e7; do
    bench --space nasbench101 --table "$tables/nasbench101.csv.gz" --cost params --limit "$limit" \
        --method guided --method evolution --method evolution-distinct >"$out/nasbench101-$limit.csv"
done
