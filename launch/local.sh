#!/usr/bin/env bash
# Runs one preset over the SAMOSA paper's four seeds, one after another, on all local devices.
# Run it again to resume. It has been run on a two-core Linux machine, with the digits preset.
#
#     launch/local.sh cifar100 runs/cifar100 --config.data.known_fraction=0.2
set -euo pipefail
config=${1:?usage: launch/local.sh PRESET_OR_FILE FOLDER [FLAG ...]}
folder=${2:?usage: launch/local.sh PRESET_OR_FILE FOLDER [FLAG ...]}
for seed in 1 15 42 85; do
  samosa run --config="$config" --workdir="$folder/seed-$seed" --config.seed="$seed" "${@:3}"
done
