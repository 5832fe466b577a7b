#!/usr/bin/env bash
# Submits a structgen command, or T5X, to Slurm. Near its time limit the job saves and requeues.
#
# Usage: launch/slurm.sh [OPTIONS] -- COMMAND...
#
#   launch/slurm.sh --nodes 2 --gpus-per-node 4 --partition gpu --time 8:00:00 -- \
#     pretrain t5-base --corpus c.txt --out runs/c
#
#   COMMAND             What follows `structgen`, or a T5X module such as t5x.train and its flags.
#   --nodes N           Default: 1.
#   --gpus-per-node N   N or TYPE:N (default: 1). With 0 the job runs on CPUs.
#   --gres LIST         As for sbatch. A gpu[:TYPE][:N] in it takes the place of --gpus-per-node.
#   --notice SECONDS    How long before the time limit the job is told to save (default: 300).
#   --requeues N        Give up at the time limit after N restarts (default: 20).
#   --env NAME=VALUE    Add or override a variable of the job. Repeatable.
#   --no-check          Do not run `structgen check` first.
#   --dry-run           Print the command and run nothing.
#   --NAME=VALUE        Any other option goes to sbatch: --partition, --time, --mem, --account...
#
# Install first, on a file system that the nodes share, with: launch/install.sh cuda

set -eo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

nodes=1 gpus='' gres_gpus=0 notice=300 requeues=20 sbatch_options=() cpus=--cpus-per-task=4
switch() {
  case $1 in
    --exclusive | --hold | --parsable | --test-only | --wait) sbatch_options+=("$1") ;;
    *) false ;;
  esac
}
option() {
  case $1 in
    --nodes) need_count "$1" "$2"; nodes=$2 ;;
    --gpus-per-node) need_count "$1" "${2##*:}"; gpus=$2 ;;
    --gres) count_gpus "$2"; sbatch_options+=("$1=$2") ;;
    --cpus-per-task | --cpus-per-gpu) cpus=$1=$2 ;; # sbatch takes only one of the two.
    --notice) need_count "$1" "$2"; notice=$2 ;;
    --requeues) need_count "$1" "$2"; requeues=$2 ;;
    --ntasks* | --gpus | --gpus-per-* | --signal)
      refuse "$1 is set by this script. Use --nodes, --gpus-per-node and --notice." ;;
    *) sbatch_options+=("$1=$2") ;;
  esac
}

count_gpus() {
  local resource
  gres_gpus=0
  for resource in ${1//,/ }; do
    [[ $resource =~ ^(gres[:/])?gpu(:|$) ]] || continue
    if [[ $resource =~ :([0-9]+)$ ]]; then gres_gpus=$((gres_gpus + 10#${BASH_REMATCH[1]}))
    else gres_gpus=$((gres_gpus + 1))
    fi
  done
}

parse "$@"
need_job
((nodes > 0)) || refuse "--nodes must be at least 1."
if ((gres_gpus)); then
  [[ ${gpus##*:} -eq 0 || ${gpus##*:} -eq $gres_gpus ]] ||
    refuse "--gres and --gpus-per-node ask for different numbers of GPUs. Give one of them."
  gpus=$gres_gpus
fi
gpus=${gpus:-1}
if ! uses_accelerator; then
  say "${job[0]} runs on one node, without a GPU."
  nodes=1 gpus=0 cpus=--cpus-per-task=${cpus#*=}
fi

platform=cpu tasks_per_node=1 many_hosts=''
if ((nodes > 1)); then many_hosts=1; fi
if ((${gpus##*:} > 0)); then
  platform=gpu
  ((gres_gpus)) || sbatch_options+=("--gpus-per-node=$gpus")
  # One process drives all the GPUs of a lone node. Across nodes, JAX gives each task one GPU.
  if [[ $many_hosts ]]; then tasks_per_node=${gpus##*:}; fi
fi

find_installation
compose "$platform" "$many_hosts"
# The user's options come after the defaults, and so override them.
perform sbatch "--job-name=structgen-${job[0]}" --output=%x-%j.log "$cpus" --export=ALL \
  "${sbatch_options[@]}" "--nodes=$nodes" "--ntasks-per-node=$tasks_per_node" \
  --requeue --open-mode=append "--signal=B:USR1@$notice" \
  "$checkout/launch/slurm_job.sh" "$notice" "$requeues" "${launch[@]}"
