"""`gcloud compute tpus` with one TPU, whose workers are home folders on this machine.

It takes only flags of the real command. `gcloud fake preempt` takes the machine away, and
`gcloud fake set KEY JSON` changes the state below.

The tests start it over a thousand times, and a module such as `argparse` or `json` takes longer to
import than a call takes to answer. So it imports only built-in ones, unless a call needs more.
"""

import fcntl
import marshal
import os
import sys

ROOT = os.environ["FAKE_ROOT"]
WORKERS = f"{ROOT}/workers"
START = {
    "node": "",
    "health": "",
    "queue": "",
    "initiator": "",
    "type": "",
    "workers": 2,  # In a pod.
    "upcoming": [],  # Changes to this state: one is made each time the nodes are listed.
    "outcome": {"queue": "ACTIVE", "node": "READY"},  # Of a queued request.
    "broken": [],  # Verbs that fail.
}
REQUEST = "accelerator-type= spot reserved labels="
FLAGS = {
    "tpu-vm create": f"{REQUEST} version=",
    "tpu-vm delete": "",
    "tpu-vm list": "format=",
    "tpu-vm scp": "recurse worker= internal-ip",
    "tpu-vm ssh": "worker= command= ssh-flag= internal-ip",
    "queued-resources create": f"{REQUEST} node-id= runtime-version= valid-until-duration=",
    "queued-resources delete": "force",
    "queued-resources list": "format=",
}


def parse(verb, words):
    """The names, and the value of each flag: an empty one for a switch."""
    known = f"{FLAGS[verb]} zone= project= quiet no-user-output-enabled".split()
    names, flags = [], {}
    for word in words:
        flag, equals, value = word.removeprefix("--").partition("=")
        if not word.startswith("-"):
            names.append(word)
        elif flag + equals in known:
            flags[flag] = value
        else:
            sys.exit(f"unrecognized argument: {word}")
    if "zone" not in flags:
        sys.exit("--zone is required")
    return names, flags


class Cloud:
    """The state, locked. A call that fails leaves it as it was."""

    saved, draft = f"{ROOT}/cloud", f"{ROOT}/cloud.draft"

    def __enter__(self):
        self.lock, self.state = os.open(ROOT, os.O_RDONLY), START
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        if os.path.exists(self.saved):
            with open(self.saved, "rb") as file:
                self.state = marshal.load(file)
        return self.state

    def __exit__(self, failure, *_):
        if not failure:
            with open(self.draft, "wb") as file:  # Tests kill this program at any moment.
                marshal.dump(self.state, file)
            os.replace(self.draft, self.saved)
        os.close(self.lock)


def power_off():
    import contextlib
    import signal
    from pathlib import Path

    for record in Path(WORKERS).glob("*/.structgen-launch/pid"):
        with contextlib.suppress(ProcessLookupError, ValueError):
            os.killpg(int(record.read_text()), signal.SIGKILL)
        record.unlink()


def create(state, kind, names, flags):
    if state["node"] or state["queue"]:
        sys.exit("ALREADY_EXISTS")
    state.update(name=names[0], type=flags["accelerator-type"], initiator="")
    for index in range(state["workers"] if int(state["type"].split("-")[-1]) > 8 else 1):
        os.makedirs(f"{WORKERS}/{index}")
    if kind == "tpu-vm":
        state["node"] = "READY"
    else:
        state["queue"] = "ACCEPTED"
        state["upcoming"] = [{"queue": "WAITING_FOR_RESOURCES"}, state["outcome"]]


def delete(state, kind, names, flags):
    import shutil

    if kind == "tpu-vm" and (state["queue"] or not state["node"]):
        sys.exit("No node, or one that belongs to a queued resource")
    if state["queue"] in ("PROVISIONING", "SUSPENDING") or (
        state["queue"] and "force" not in flags
    ):
        sys.exit("FAILED_PRECONDITION")
    power_off()
    shutil.rmtree(WORKERS, ignore_errors=True)
    state.update(node="", queue="", upcoming=[])


def show(state, kind, names, flags):
    if kind == "tpu-vm" and state["upcoming"]:
        state.update(state["upcoming"].pop(0))
    node = {"state": state["node"], "acceleratorType.basename()": state["type"]}
    node["health"] = state["health"]
    queue = {"state.state": state["queue"], "state.stateInitiator": state["initiator"]}
    fields = (node if kind == "tpu-vm" else queue) | {"name.basename()": state.get("name")}
    print(f"{state.get('name')}-2\tREADY\tv4-8")  # Somebody else's.
    if state["node" if kind == "tpu-vm" else "queue"]:
        print(*(fields[key] for key in flags["format"][len("value(") : -1].split(",")), sep="\t")


def copy(source, workers):
    import shutil

    for worker in workers:
        target = f"{WORKERS}/{worker}/{os.path.basename(source)}"
        shutil.copytree(source, target, dirs_exist_ok=True)


def execute(command, workers):
    import subprocess

    shells = []
    for worker in workers:
        home = f"{WORKERS}/{worker}"
        # Like ssh, this passes on none of the client's variables.
        environment = {"PATH": f"{ROOT}/bin", "FAKE_ROOT": ROOT, "HOME": home}
        environment["HOSTNAME"] = f"t1v-n-0-w-{worker}"
        environment["STRUCTGEN_HOST_INDEX"] = worker  # In place of the TPU's metadata.
        shells.append(subprocess.Popen(["bash", "-c", command], cwd=home, env=environment))
    return max(abs(shell.wait()) for shell in shells)


def stage(event, key=None, value=None):
    import json

    with Cloud() as state:
        if event == "set":
            state[key] = json.loads(value)
            return
        power_off()
        if state["queue"]:
            state.update(node="", queue="SUSPENDING", initiator=key or "SERVICE")
            state["upcoming"] = [{}, {}, {}, {}, {"queue": "SUSPENDED"}]
        else:
            state["node"] = "PREEMPTED"


def main(words):
    if words[0] == "fake":
        return stage(*words[1:])
    with open(f"{ROOT}/calls", "a") as calls:
        print(ascii(["gcloud", *words]), file=calls)
    assert words[:2] == ["compute", "tpus"]
    kind, verb = words[2:4]
    names, flags = parse(f"{kind} {verb}", words[4:])
    with Cloud() as state:
        if verb in state["broken"]:
            sys.exit(f"UNAVAILABLE: {verb}")
        if verb not in ("ssh", "scp"):
            answer = {"create": create, "delete": delete, "list": show}[verb]
            return answer(state, kind, names, flags)
        if state["node"] != "READY":
            sys.exit("This TPU is not ready")
    workers = sorted(os.listdir(WORKERS))
    workers = workers if flags["worker"] == "all" else [workers[int(flags["worker"])]]
    return copy(names[0], workers) if verb == "scp" else execute(flags["command"], workers)


sys.exit(main(sys.argv[1:]))
