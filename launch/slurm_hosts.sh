#!/usr/bin/env bash
# One run over all of a Slurm job's tasks, a task to a node. Submit it again to resume. It has been
# run on Slurm 22.05 as two CPU tasks on one machine, with the digits preset, and never on several.
#
#     sbatch --nodes=2 --gpus-per-node=4 launch/slurm_hosts.sh --config=cifar100 --workdir=runs/wide
#SBATCH --requeue
set -euo pipefail
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export FIRST_HOST=$first:$((20000 + SLURM_JOB_ID % 10000))
exec srun --kill-on-bad-exit bash -c \
  'exec samosa run --hosts="$FIRST_HOST,$SLURM_NTASKS,$SLURM_PROCID" "$@"' samosa "$@"
