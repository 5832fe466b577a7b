# shellcheck shell=bash disable=SC2154  # tpu.sh sets the options.
# The job on the TPU's workers: installing, starting and watching it.
# Callers test these functions, which turns `set -e` off in them: each failure returns explicitly.

worker_script=.structgen-launch/tpu_worker.sh

# remote WORKERS LINE. Without the timeouts, ssh waits for ever on a machine that has vanished.
remote() {
  tpus tpu-vm ssh "$name" "--worker=$1" "--command=$2" ${internal_ip:+--internal-ip} \
    --ssh-flag=-oConnectTimeout=15 --ssh-flag=-oServerAliveInterval=15 \
    --no-user-output-enabled </dev/null
}
on_workers() { remote "$1" "$(quote bash "$worker_script" "${@:2}")"; }
ask_workers() { remote all "if test -f $worker_script; then bash $worker_script $1; else echo bare; fi"; }

# gcloud will not copy to a pod while an SSH agent lacks its key, which it makes only at first use.
offer_key() {
  local key=$HOME/.ssh/google_compute_engine
  [[ $SSH_AUTH_SOCK ]] || return 0
  if [[ ! -f $key ]]; then
    perform mkdir -p "$HOME/.ssh"
    perform ssh-keygen -q -t rsa -N '' -f "$key"
  fi
  if [[ $dry_run ]] || ! ssh-add -T "$key.pub" 2>/dev/null; then
    perform ssh-add "$key" || say "warning: The SSH agent lacks $key, so gcloud may refuse to copy."
  fi
}

# Done once, so that a recreated machine gets the same code, whatever was edited since.
pack() {
  local file folder
  bundle=$scratch/.structgen-launch archives=()
  mkdir "$bundle"
  git -C "$checkout" ls-files -z --cached --others --exclude-standard >"$scratch/listed" ||
    refuse "$checkout is not a Git checkout. Run \`git init\` there: .gitignore decides what is sent."
  while IFS= read -r -d '' file; do
    if [[ -f $checkout/$file || -L $checkout/$file ]]; then printf '%s\0' "$file"; fi
  done <"$scratch/listed" >"$bundle/new-files"
  export COPYFILE_DISABLE=1 # macOS would add a ._ file beside each file.
  perform cp "$checkout/launch/tpu_worker.sh" "$bundle"
  perform tar -czf "$bundle/structgen.tar.gz" -C "$checkout" --null -T "$bundle/new-files"
  for folder in "${t5x_folders[@]}"; do
    archives+=("t5x-${#archives[@]}")
    perform tar -czf "$bundle/t5x-$((${#archives[@]} - 1)).tar.gz" \
      --exclude .git --exclude '.venv*' -C "$folder" .
  done
}

install() {
  say "Installing on every worker of $name."
  tpus tpu-vm scp "$bundle" "$name:" --recurse --worker=all ${internal_ip:+--internal-ip} || return
  remote all "$(quote env "${user_env[@]}" bash "$worker_script" install "$extras" "$setup" \
    "${archives[@]}")"
}

# A worker's own disk is not shared with the others, and does not outlive the machine.
need_lasting_output() {
  local out
  find_output
  case $out in
    gs://*) ;;
    /*) say "warning: $out must be on a file system that every worker mounts and that outlives them." ;;
    '') case ${job[0]} in run | pretrain | finetune) refuse "Give an --out on gs://." ;; esac ;;
    *) refuse "$out would be on a worker's own disk, and lost with it. Use a gs:// folder." ;;
  esac
}

# Sets $launch, the $workers that run it, and the $job_id by which it is recognized later.
plan() {
  local many_hosts=''
  if is_pod "$1"; then many_hosts=1; fi
  compose tpu "$many_hosts"
  if uses_accelerator; then workers=all; else workers=0; fi
  job_id=$(quote "${unchecked[@]}" | cksum | cut -d ' ' -f 1)
}

# Sets $states to a line for each worker, and refuses to disturb a job other than the planned one.
inspect() {
  states=$(ask_workers state) || return
  if [[ $states == *running* && $states$'\n' != *"running $job_id"$'\n'* ]]; then
    refuse "Another job is running on $name. Wait for it, or end it with the stop action."
  fi
}

start() {
  on_workers "$workers" start "$job_id" "${launch[@]}" || return
  [[ $dry_run ]] || say "Started on $name. The job goes on if this terminal closes."
}

# Shows the log until the job ends on every worker or fails on one, and returns its exit status.
watch() {
  local failures=0 code
  while :; do
    if states=$(on_workers "$workers" news); then
      failures=0
      # A user's mistake on one host is the cause of the failures on the others.
      code=$(awk '$1 == "lost" || $1 == "rebooted" { $2 = 137 }
        $1 != "running" && $2 && code != 2 { code = $2 } END { print code + 0 }' <<<"$states")
      if ((code)) || [[ $states != *running* ]]; then return "$code"; fi
    elif look && { [[ $node != READY ]] || in_maintenance; }; then
      return 1
    elif ((++failures >= patience)); then
      say "error: Cannot reach $name, where the job may still run. Repeat the command to rejoin it."
      exit 1
    fi
    pause
  done
}
