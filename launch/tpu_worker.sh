#!/usr/bin/env bash
# What tpu.sh runs on each worker. gcloud repeats a command whose connection broke, so each of
# these can be repeated.

set -eo pipefail
here=$HOME/.structgen-launch
work=$HOME/structgen
boot=$(</proc/sys/kernel/random/boot_id)

# The job holds the lock while it lives. Unlike a process id, that cannot outlast a reboot.
running() { ! flock --nonblock --shared "$here/lock" true; }
label() { sed -u "s/^/[${HOSTNAME##*-}] /"; } # A worker's host name ends in its number.

enter() {
  cd "$work"
  export PATH=$work/.venv/bin:$PATH
  for folder in "$here"/t5x/*/; do
    if [[ -d $folder ]]; then export PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH}; fi
  done
}

# install EXTRAS SETUP [ARCHIVE]...
install() {
  local extras=$1 setup=$2 archive
  shift 2
  rm -rf "$here/installed" "$here/boot-id" "$here/t5x"
  mkdir -p "$work"
  # Only the files of the last installation go: run folders and the environment stay.
  if [[ -f $here/files ]]; then (cd "$work" && xargs -0 rm -f -- <"$here/files"); fi
  cp "$here/new-files" "$here/files"
  tar -xzf "$here/structgen.tar.gz" -C "$work"
  for archive in "$@"; do
    mkdir -p "$here/t5x/$archive"
    tar -xzf "$here/$archive.tar.gz" -C "$here/t5x/$archive"
  done
  enter
  bash launch/install.sh "$extras"
  bash -ec "$setup"
  touch "$here/installed"
}

# start ID COMMAND...
start() {
  exec 9>"$here/lock"
  if ! flock --wait 2 9; then
    [[ $(<"$here/id") == "$1" ]] || { echo "error: Another job is running." >&2; exit 2; }
    return
  fi
  echo "$1" >"$here/id"
  echo "$boot" >"$here/boot-id"
  shift
  rm -f "$here/status" "$here/pid"
  echo 0 >"$here/lines-seen"
  if [[ -f $here/log ]]; then mv "$here/log" "$here/previous-log"; fi
  setsid --fork bash "$here/tpu_worker.sh" supervise "$@" >"$here/log" 2>&1 </dev/null
  until [[ -s $here/pid || ! -d $here ]]; do sleep 0.05; done
}

supervise() {
  local status=0
  trap : TERM # Outlive the signal, to record how the job took it.
  echo $$ >"$here/pid"
  enter
  "$@" 9>&- || status=$?
  echo "$status" >"$here/status"
}

# Whether the machine has restarted since it was given a job, and the job had not finished.
was_rebooted() {
  [[ -f $here/boot-id && $(<"$here/boot-id") != "$boot" ]] &&
    [[ ! -s $here/status || $(<"$here/status") != 0 ]]
}

state() {
  if running; then echo "running $(<"$here/id")"
  elif [[ ! -f $here/installed ]]; then echo bare
  elif was_rebooted; then echo rebooted
  elif [[ -s $here/status ]]; then echo "exit $(<"$here/status")"
  elif [[ -f $here/id ]]; then echo lost
  else echo idle
  fi
}

# The state, and on standard error the log's lines since the last call.
news() {
  local seen lines
  state # First, so that the log of a job reported as ended is whole.
  seen=$(<"$here/lines-seen")
  lines=$(wc -l <"$here/log")
  head -n "$lines" "$here/log" | tail -n "+$((seen + 1))" | label >&2
  echo "$lines" >"$here/lines-seen"
}

logs() {
  if running; then tail -n +1 --follow "--pid=$(<"$here/pid")" "$here/log" | label
  elif [[ -f $here/log ]]; then label <"$here/log"
  fi
}

stop() {
  running || return 0
  kill -TERM -- "-$(<"$here/pid")"
  flock --wait 300 --shared "$here/lock" true || kill -KILL -- "-$(<"$here/pid")"
}

status() { state | sed 's/^running.*/running/' | label; }

"$@"
