# shellcheck shell=bash disable=SC2034,SC2154  # Variables are shared with tpu.sh.
# The TPU as a cloud resource: its state, creating and deleting it, and what it costs.
# Callers test these functions, which turns `set -e` off in them: each failure returns explicitly.

tpus() { perform gcloud compute tpus "$@" "--zone=$zone" ${project:+"--project=$project"} --quiet; }
pause() { [[ $dry_run ]] || sleep "$poll"; }

# row KIND FIELDS: the fields of our resource. Unlike `describe`, `list` fails only if it cannot ask.
row() {
  tpus "$1" list "--format=value(name.basename(),$2)" |
    awk -v name="$name" '$1 "" == name { print $2, $3, $4 }'
}

# Sets $node and $queue to their states, or to nothing if they do not exist.
# It also runs in a trap, where a bare `return` gives the status from before the trap.
look() {
  local node_row queue_row
  node_row=$(row tpu-vm 'state,acceleratorType.basename(),health') || return 1
  queue_row=$(row queued-resources state.state,state.stateInitiator) || return 1
  if [[ $dry_run && $assume_ready ]]; then node_row="READY $type" queue_row=${queued:+ACTIVE}; fi
  read -r node node_type health <<<"$node_row"
  read -r queue queue_initiator <<<"$queue_row"
}

# Whether Google took the machine. One that its owner deleted must not come back.
preempted() {
  [[ $queue_initiator != USER || $queue == ACTIVE ]] &&
    [[ $node == PREEMPTED || $node == TERMINATED || $queue == SUSPEND* ]]
}

# Whether Google is working on the machine, which then comes back with its workers rebooted.
in_maintenance() { [[ $node == RE*ING || $node/$health == READY/UNHEALTHY_MAINTENANCE ]]; }

default_runtime() {
  case $type in
    v4-*) echo tpu-ubuntu2204-base ;;
    v5litepod-*) echo v2-alpha-tpuv5-lite ;;
    v5p-*) echo v2-alpha-tpuv5 ;;
    v6e-*) echo v2-alpha-tpuv6e ;;
  esac
}

# In every generation, a size of up to 8 is one host.
is_pod() { ((${1##*-} > 8)); }

create() {
  look || return
  if preempted || [[ $queue == FAILED || $queue == SUSPENDED ]]; then delete || return; fi
  local request=("$name" "--accelerator-type=$type" ${spot:+--spot} "${create_flags[@]}")
  if [[ $node && $node_type != "$type" ]]; then
    refuse "$name exists as a $node_type, not a $type. Delete it, or choose another name."
  elif [[ $node$queue ]]; then
    say "Using $name, which exists already."
  elif [[ $queued ]]; then
    tpus queued-resources create "${request[@]}" "--node-id=$name" "--runtime-version=$runtime" ||
      return
    ours=1
  else
    tpus tpu-vm create "${request[@]}" "--version=$runtime" || return
    ours=1
  fi
  assume_ready=1
  await_ready
}

await_ready() {
  local stage shown='' failures=0
  while ((failures < patience)); do
    if look; then
      failures=0
      stage=${queue:-$node}
      if in_maintenance; then stage=MAINTENANCE; fi
      case $stage/$node in
        READY/READY | ACTIVE/READY) return 0 ;;
        CREATING/* | ACCEPTED/* | WAITING_FOR_RESOURCES/* | PROVISIONING/* | */CREATING | *STARTING) ;;
        MAINTENANCE/*) ;;
        *) say "error: $name did not become ready: ${node:-${queue:-it is gone}}."; return 1 ;;
      esac
      [[ $shown == "$stage" ]] || say "Waiting for $name: $stage."
      shown=$stage
    else
      failures=$((failures + 1))
    fi
    pause
  done
  return 1
}

delete() {
  local waits=0
  look || return
  # A request cannot be deleted while its machines are coming or going.
  while [[ $queue == PROVISIONING || $queue == SUSPENDING ]] && ((waits++ < patience)); do
    say "Waiting to delete $name: $queue."
    pause
    look || return
  done
  if [[ $queue ]]; then tpus queued-resources delete "$name" --force || return
  elif [[ $node ]]; then tpus tpu-vm delete "$name" || return
  fi
  node='' queue='' assume_ready=''
}

report_billing() {
  local remedy
  remedy="Delete it: $(quote "$0" delete "$name" --zone "$zone" ${project:+--project "$project"})"
  if ! look; then
    say "Could not ask about $name, so it MAY STILL BE BILLING. $remedy"
    return
  fi
  case $queue/$node in
    /) say "$name does not exist in $zone: it is not billing." ;;
    FAILED/ | SUSPENDED/ | */PREEMPTED | */TERMINATED | */STOPPED)
      say "$name is ${node:-$queue}: it is not billing, but may hold quota. $remedy" ;;
    SUSPENDING/ | DELETING/ | */DELETING) say "$name is being removed. If it stays: $remedy" ;;
    */) say "$name is queued ($queue) and WILL BILL once it is granted. $remedy" ;;
    *) say "$name ($node_type, $node) is STILL BILLING. $remedy" ;;
  esac
}
