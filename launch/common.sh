# shellcheck shell=bash
# What the launch scripts share. They run on bash 3.2, where `set -u` rejects an empty array.

checkout=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dry_run=''
user_env=() # --env NAME=VALUE
job=()      # The words after --.
no_check=''
exec 3>&1   # A dry run prints here, even from inside $(...).

say() { printf '%s\n' "$*" >&2; }
refuse() { say "error: $*"; exit 2; }

# Prints the comment at the top of the script.
usage() { sed -n '2,/^$/s/^# \{0,1\}//p' "$0"; }

# Prints words so that any POSIX shell reads them back unchanged.
quote() {
  local word quoted line=''
  for word in "$@"; do
    case $word in
      '' | *[!A-Za-z0-9_@%+=:,./-]*)
        quoted=''
        while [[ $word == *\'* ]]; do
          quoted+=${word%%\'*}\'\\\'\'
          word=${word#*\'}
        done
        line+=" '$quoted$word'" ;;
      *) line+=" $word" ;;
    esac
  done
  printf '%s\n' "${line# }"
}

# Runs a command, or prints it in a dry run.
perform() {
  if [[ $dry_run ]]; then quote "$@" >&3; else "$@" 3>&-; fi
}

# Hands each option to the script's `switch NAME` or, failing that, `option NAME VALUE`.
parse() {
  while (($#)); do
    case $1 in
      --) shift; break ;;
      -h | --help) usage; exit 0 ;;
      --dry-run) dry_run=1 ;;
      --no-check) no_check=1 ;;
      --*=*) parse_option "${1%%=*}" "${1#*=}" ;;
      --*)
        if ! switch "$1"; then
          [[ $# -gt 1 && $2 != -- ]] || refuse "$1 is unknown, or needs a value. See --help."
          parse_option "$1" "$2"
          shift
        fi ;;
      *) refuse "Unexpected '$1'. The command goes after --. See --help." ;;
    esac
    shift
  done
  if [[ $1 == structgen ]]; then shift; fi
  job=("$@")
}

parse_option() {
  if [[ $1 == --env ]]; then
    [[ $2 =~ ^[A-Za-z_][A-Za-z0-9_]*= ]] || refuse "--env takes NAME=VALUE, not '$2'."
    user_env+=("$2")
  else
    option "$1" "$2" || refuse "Unknown option $1. See --help."
  fi
}

need_job() { ((${#job[@]})) || refuse "Give a command after --, such as: -- pretrain t5-small ..."; }
need_count() { [[ $2 =~ ^[0-9]+$ && $2 != 0?* ]] || refuse "$1 takes a whole number, not '$2'."; }

uses_accelerator() {
  case ${job[0]} in
    run | pretrain | finetune | evaluate | surprisal | predict | check | t5x.*) return 0 ;;
    *) return 1 ;;
  esac
}

# Sets $out to the folder that the job writes, or to nothing if it names none.
find_output() {
  local word previous=''
  out=''
  for word in "${job[@]}"; do
    case $previous in --out | --gin.MODEL_DIR | --gin.OUTPUT_DIR) out=$word ;; esac
    case $word in --out=* | --gin.MODEL_DIR=* | --gin.OUTPUT_DIR=*) out=${word#*=} ;; esac
    previous=$word
  done
  if [[ ${job[0]} == t5x.* ]]; then out=${out#[\'\"]} out=${out%[\'\"]}; fi
}

# checked PLATFORM MANY_HOSTS: puts `structgen check` before $program, if that may run for long.
# One process waits for the check, passes a signal on to it, and then becomes the job.
checked() {
  local out script check=("${bin}structgen" check)
  [[ ! $no_check ]] || return 0
  case ${job[0]} in
    run | pretrain | finetune | evaluate) ;;
    t5x.train) check=(env "STRUCTGEN_PLATFORM=$1" ${2:+STRUCTGEN_DISTRIBUTED=1} "${check[@]}") ;;
    *) return 0 ;;
  esac
  find_output
  script="$(quote "${check[@]}" ${out:+"--out=$out"}) >&2 & wait \$! && exec \"\$@\""
  program=(bash -c "trap 'kill \$! 2>/dev/null' HUP INT TERM; $script" - "${program[@]}")
}

# Sets $bin to the folder of the structgen on PATH, or else to that of the checkout's .venv.
find_installation() {
  local program
  program=$(command -v structgen) || program=$checkout/.venv/bin/structgen
  [[ -x $program || $dry_run ]] ||
    refuse "structgen is not installed. Run: $(quote "$checkout/launch/install.sh" cuda)"
  bin=${program%/*}/
}

# compose PLATFORM MANY_HOSTS: sets $launch to the job's whole command line, with its environment,
# and $unchecked to the same without the check.
compose() {
  local platform=$1 many_hosts=$2 settings program
  uses_accelerator || platform=cpu many_hosts=''
  if [[ ${job[0]} == t5x.* ]]; then
    # JAX fails if a named platform does not start. It skips a missing GPU, which the check finds.
    case $platform in
      tpu) settings=('JAX_PLATFORMS=tpu,cpu') ;;
      gpu) settings=('JAX_PLATFORMS=cuda,cpu') ;;
      cpu) settings=(JAX_PLATFORMS=cpu) ;;
    esac
    program=("${bin}python" -m "${job[0]}")
    # Despite its name, this flag only calls jax.distributed.initialize(), which Orbax needs.
    if [[ $many_hosts && ${job[0]} == t5x.train ]]; then program+=(--multiprocess_gpu); fi
  else
    settings=("STRUCTGEN_PLATFORM=$platform" ${many_hosts:+STRUCTGEN_DISTRIBUTED=1})
    program=("${bin}structgen" "${job[0]}")
  fi
  local environment=(env -u STRUCTGEN_DISTRIBUTED PYTHONUNBUFFERED=1 "${settings[@]}" "${user_env[@]}")
  # shellcheck disable=SC2034  # The caller reads these.
  unchecked=("${environment[@]}" "${program[@]}" "${job[@]:1}")
  checked "$platform" "$many_hosts"
  # shellcheck disable=SC2034
  launch=("${environment[@]}" "${program[@]}" "${job[@]:1}")
}
