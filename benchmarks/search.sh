#!/usr/bin/env bash
# The search curves on all seven tables: benchmarks/search.sh TABLES OUT
set -euo pipefail
tables=$1 out=$2 spaces=$(dirname "$0")/spaces
mkdir -p "$out"
for table in "$tables"/*.csv.gz; do
    name=$(basename "$table" .csv.gz) budget=100
    case $name in
        nasbench101) space=nasbench101 ;;
        nasbench201*) space=nasbench201 ;;
        nasbench_macro) space=$spaces/nasbench_macro.toml ;;
        *jigsaw) space=$spaces/transnas_micro.toml budget=200 ;;
        *) space=$spaces/transnas_micro.toml ;;
    esac
    bench() { archsift bench search --space "$space" --table "$table" --keep "$out/peers" --curves "$@"; }
    {
        bench --method guided --budget "$budget"
        bench --method random --seeds 100 | tail -n +2
        for peer in local evolution; do
            bench --method "$peer" --method "$peer-distinct" --seeds 100 | tail -n +2
        done
        bench --method optuna-tpe --method optuna-gp | tail -n +2
    } >"$out/$name.csv"
done
python "$(dirname "$0")/search_figures.py" "$out"
