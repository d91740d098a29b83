#!/usr/bin/env bash
# Submits a sweep as a Slurm job array, a GPU to a run. Run it on a login node, in the environment
# that has samosa, and again to submit whatever has stopped unfinished. RESOURCES replaces the
# sbatch options below. It has been run on Slurm 22.05 on one machine with no GPU, with the digits
# sweep and RESOURCES="cpus-per-task=1".
#
#     launch/slurm.sh samosa_table1 /scratch/table1 --config.data.dir=/scratch/data
set -euo pipefail
sweep=${1:?usage: launch/slurm.sh SWEEP FOLDER [FLAG ...]}
folder=${2:?usage: launch/slurm.sh SWEEP FOLDER [FLAG ...]}
resources=${RESOURCES:-gpus-per-node=1 cpus-per-task=4 mem=16G time=240}
exec samosa sweep "$sweep" --workdir="$folder" --slurm="$resources" "${@:3}"
