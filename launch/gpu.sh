#!/usr/bin/env bash
# Runs a structgen command, or T5X, on this machine's GPUs.
#
# Usage: launch/gpu.sh [OPTIONS] -- COMMAND...
#
#   launch/gpu.sh --gpus 0,1 --log childes.log -- pretrain t5-small --corpus c.txt --out runs/c
#
#   COMMAND            What follows `structgen`, or a T5X module such as t5x.train and its flags.
#   --gpus LIST        Which GPUs, such as 0,1 (default: all that are visible).
#   --log FILE         Run detached from the terminal, and append the output to FILE.
#   --env NAME=VALUE   Add or override a variable of the job. Repeatable.
#   --no-check         Do not run `structgen check` first.
#   --dry-run          Print the command and run nothing.
#
# Install first, with: launch/install.sh cuda

set -eo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

log=''
switch() { false; }
option() {
  case $1 in
    --gpus) user_env+=("CUDA_VISIBLE_DEVICES=$2") ;;
    --log) log=$2 ;;
    *) false ;;
  esac
}

parse "$@"
need_job
find_installation
compose gpu ''

if [[ $dry_run ]]; then
  printf '%s\n' "${log:+nohup }$(quote "${launch[@]}")${log:+ >>$(quote "$log") 2>&1 </dev/null &}"
elif [[ $log ]]; then
  : >>"$log" || refuse "Cannot write the log $log."
  set -m # In a process group of its own, the job does not get the terminal's Ctrl-C.
  nohup "${launch[@]}" >>"$log" 2>&1 </dev/null 3>&- &
  say "Started process $!. Follow it: tail -f $(quote "$log"). Save and stop it: kill $!"
else
  exec "${launch[@]}" 3>&-
fi
