#!/usr/bin/env bash
# Runs a structgen command, or T5X, on a Cloud TPU VM or pod.
#
# Usage: launch/tpu.sh ACTION NAME --zone ZONE [OPTIONS] [-- COMMAND...]
#
#   launch/tpu.sh cycle childes --zone us-west4-a --type v5e-16 --spot --queued --delete -- \
#     pretrain t5-base --corpus gs://BUCKET/childes.txt --out gs://BUCKET/runs/childes
#
# Actions:
#   cycle     Create, install, run and follow. After a preemption or maintenance, resume.
#   create    Create the TPU and wait until it is ready.
#   install   Install this checkout, with uncommitted changes, on every worker.
#   run       Start COMMAND, detached, and return.
#   logs      Show every worker's log, and follow it while the job runs.
#   status    Show the state of the TPU and of the job on each worker.
#   stop      Make the job save and exit. The TPU goes on billing.
#   delete    Delete the TPU and its queued request.
#
# COMMAND is what follows `structgen`, or a T5X module such as t5x.train and its flags.
#
# Options:
#   --zone ZONE          Required.
#   --project PROJECT    Default: gcloud's.
#   --type TYPE          v4-N, v5e-N, v5p-N or v6e-N. Required by create and cycle.
#   --runtime VERSION    The VM image (default: the one for TYPE).
#   --spot               Cheaper, and can be preempted.
#   --queued             Wait for capacity, as a queued resource.
#   --create-flag FLAG   A further flag for gcloud's create, such as --reserved. Repeatable.
#   --internal-ip        Connect to the workers' internal addresses.
#   --extras LIST        Extras to install beside tpu, such as seqio.
#   --t5x FOLDER         Send a checkout of T5X, or of a library that it needs, and put it on
#                        PYTHONPATH. Repeatable.
#   --setup LINE         A shell line that every worker runs after installing.
#   --env NAME=VALUE     Add or override a variable of the job and the installation. Repeatable.
#   --retries N          How many preemptions and reboots cycle resumes after (default: 5).
#   --delete             Make cycle delete the TPU when the job has finished or failed.
#   --poll SECONDS       Time between checks (default: 30).
#   --no-check           Do not run `structgen check` before the job.
#   --dry-run            Print the commands and run nothing.

set -eo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=launch/tpu_machine.sh
source "$checkout/launch/tpu_machine.sh"
# shellcheck source=launch/tpu_job.sh
source "$checkout/launch/tpu_job.sh"

action='' name='' zone='' project='' type='' runtime='' spot='' queued='' internal_ip=''
extras=tpu setup='' retries=5 delete_at_end='' poll=30 create_flags=() t5x_folders=()
assume_ready='' job_id='' bin=''
ours=''     # Whether the TPU is known to hold no other job, so that --delete may remove it.
patience=40 # Polls before giving up on a TPU that does not answer.

switch() {
  case $1 in
    --spot) spot=1 ;;
    --queued) queued=1 ;;
    --internal-ip) internal_ip=1 ;;
    --delete) delete_at_end=1 ;;
    *) false ;;
  esac
}

option() {
  case $1 in
    --zone) zone=$2 ;;
    --project) project=$2 ;;
    --type) type=${2/#v5e-/v5litepod-} ;;
    --runtime) runtime=$2 ;;
    --create-flag) create_flags+=("$2") ;;
    --extras) extras=tpu,$2 ;;
    --t5x) [[ -d $2 ]] || refuse "--t5x: $2 is not a folder."; t5x_folders+=("$2") ;;
    --setup) setup+=$2$'\n' ;;
    --retries) need_count "$1" "$2"; retries=$2 ;;
    --poll) [[ $2 =~ ^[0-9]*[.]?[0-9]+$ ]] || refuse "--poll takes seconds, not '$2'."; poll=$2 ;;
    *) false ;;
  esac
}

# Everything that can be refused is refused before anything bills.
check_arguments() {
  case $action in
    cycle | run) need_job ;;
    create | install | logs | status | stop | delete)
      ((${#job[@]} == 0)) || refuse "$action takes no command. Use run or cycle." ;;
    *) refuse "Give an action: cycle, create, install, run, logs, status, stop or delete." ;;
  esac
  [[ $name ]] || refuse "Name the TPU: $0 $action NAME --zone ZONE"
  [[ $zone ]] || refuse "Give the TPU's --zone."
  [[ ! $delete_at_end || $action == cycle ]] || refuse "Only cycle waits to --delete the TPU."
  if [[ $action == c* || $action$dry_run == run1 ]]; then
    [[ $type =~ ^v[a-z0-9]+-[1-9][0-9]*$ ]] || refuse "Give a --type, such as v4-8 or v5e-16."
    runtime=${runtime:-$(default_runtime)}
    [[ $runtime ]] || refuse "No image is known for $type. Use v4, v5e, v5p or v6e, or give --runtime."
  fi
  if [[ $action == cycle ]]; then
    need_lasting_output
    [[ ${job[0]} != t5x.* || ${t5x_folders[*]}$setup ]] || refuse "T5X needs --t5x or --setup."
  fi
  if [[ $extras != *seqio* && (${t5x_folders[*]} || ${job[0]} == t5x.*) ]]; then extras+=,seqio; fi
  [[ $dry_run ]] || command -v gcloud >/dev/null || refuse "Install gcloud, the Google Cloud CLI."
}

need_ready() {
  look
  [[ $node == READY ]] || refuse "$name is ${node:-${queue:-not in $zone}}. Use the create action."
}

attempt() {
  create && inspect || return
  ours=1
  if [[ $states == *running* && $states == *rebooted* ]]; then
    # The other workers wait in vain for the one that was rebooted.
    on_workers "$workers" stop && inspect || return
  fi
  if [[ $states == *running* ]]; then say "Rejoining the job on $name."
  else install && start || return
  fi
  watch
}

# Sets $event to what Google did to the machine, and $remedy to what follows. Fails if it did nothing.
find_event() {
  look || return
  if preempted; then event=preempted remedy='Recreating it'
  elif in_maintenance || [[ $node == READY && $(ask_workers state) == *rebooted* ]]; then
    event=rebooted remedy='Resuming when it is back'
  else false
  fi
}

# The job hears of an event before the TPU's state shows it, so a failure waits a little.
failed_by_event() {
  local checks=6
  if (($1 == 2)); then checks=1; fi
  until find_event; do
    [[ $node$queue ]] && ((--checks > 0)) || return 1
    pause
  done
}

cycle() {
  local resumed=0 code event remedy
  plan "$type"
  while :; do
    code=0
    attempt || code=$?
    if ((code == 0)); then
      [[ $dry_run ]] || say "The job finished."
      break
    elif ! failed_by_event "$code"; then
      say "error: Failed with status $code, and $name was not preempted or rebooted, so there is no retry."
      # The other workers may be waiting for the one that failed.
      if [[ $node == READY && $states == *"running $job_id"* ]]; then
        on_workers "$workers" stop && on_workers "$workers" news >/dev/null || true
      fi
      break
    elif ((resumed++ == retries)); then
      say "error: $name was $event, and --retries $retries is used up. Repeat the command to resume."
      code=1
      break
    fi
    say "$name was $event. $remedy ($resumed of $retries)."
  done
  if [[ $delete_at_end && $ours ]]; then delete; fi
  return "$code"
}

run() {
  need_ready
  if is_pod "$node_type" && uses_accelerator; then need_lasting_output; fi
  plan "$node_type"
  inspect
  [[ $states != *bare* ]] || refuse "structgen is not installed on $name. Use the install action."
  if [[ $states == *running* ]]; then say "This job is running already."; else start; fi
}

status() {
  look
  [[ $dry_run ]] || echo "TPU: ${node:-none}${node:+ ($node_type)}. Queued request: ${queue:-none}."
  if [[ $node == READY ]]; then ask_workers status | sort; fi
}

finish() {
  local code=$?
  trap '' INT TERM HUP
  rm -rf "$scratch"
  [[ $dry_run ]] || report_billing
  exit "$code"
}

interrupted() {
  say "Interrupted. A job that has started goes on, but nothing will recreate or delete $name."
  exit "$1"
}

if [[ $1 == [!-]* ]]; then action=$1; shift; fi
if [[ $1 == [!-]* ]]; then name=$1; shift; fi
parse "$@"
check_arguments
if [[ $action != c* ]]; then assume_ready=1; fi # What a dry run takes the TPU to be.

scratch=$(mktemp -d)
trap finish EXIT
trap 'interrupted 129' HUP
trap 'interrupted 130' INT
trap 'interrupted 143' TERM

case $action in
  cycle) if is_pod "$type"; then offer_key; fi; pack; cycle ;;
  install) need_ready; if is_pod "$node_type"; then offer_key; fi; inspect; pack; install ;;
  logs | stop) need_ready; ask_workers "$action" ;;
  create) create ;;
  run) run ;;
  status) status ;;
  delete) delete ;;
esac
