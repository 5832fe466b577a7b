"""Model names, against a stand-in for the hub on this machine."""

import functools
import hashlib
import http.server
import json
import threading
import types

import huggingface_hub
import pytest

from structgen.errors import InputError
from structgen.interop.loading import load_any_vocabulary, load_model

NAME, REVISION = "lab/small-gpt2", "ab" * 20


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        state = self.server.state
        state.requests.append(self.path)
        body = None
        if self.path == f"/api/models/{NAME}":
            listing = [{"rfilename": name} for name in state.files]
            body = json.dumps({"id": NAME, "sha": REVISION, "siblings": listing}).encode()
        elif self.path.startswith(f"/{NAME}/resolve/"):
            body = state.files[self.path.rpartition("/")[2]]
        self.send_response(404 if body is None else 200)
        self.send_header(
            *(("X-Repo-Commit", REVISION) if body else ("X-Error-Code", "RepoNotFound"))
        )
        self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        return body or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(references, byte_pairs, tmp_path, monkeypatch):
    files = {path.name: path.read_bytes() for path in references["gpt2"][1].iterdir()}
    files |= {"tokenizer.json": byte_pairs.stored, "pytorch_model.bin": b"a second copy"}
    server = http.server.HTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def stop():
        server.shutdown()
        server.server_close()

    server.state = types.SimpleNamespace(files=files, requests=[], stop=stop)
    options = {"endpoint": f"http://127.0.0.1:{server.server_port}", "token": False}
    download = functools.partial(huggingface_hub.hf_hub_download, **options)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "model_info", huggingface_hub.HfApi(**options).model_info)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.chdir(tmp_path)
    yield server.state
    stop()


def _fetched(hub):
    return {path.rpartition("/")[2] for path in hub.requests if "/resolve/" in path}


def test_one_weight_format_is_fetched_and_the_revision_recorded(hub):
    model = load_model(NAME)
    assert model.origin == {"kind": "huggingface", "repository": NAME, "revision": REVISION}
    assert _fetched(hub) == {"config.json", "tokenizer.json", "model.safetensors"}


def test_a_vocabulary_fetches_no_weights(hub, byte_pairs):
    assert load_any_vocabulary(NAME).fingerprint == byte_pairs.fingerprint
    assert _fetched(hub) == {"config.json", "tokenizer.json"}


def test_another_architecture_fetches_no_weights(hub):
    hub.files["config.json"] = b'{"model_type": "bert"}'
    with pytest.raises(InputError, match='model_type is "bert"'):
        load_model(NAME)
    assert _fetched(hub) == {"config.json"}


def test_a_fetched_model_loads_offline(hub):
    online = load_model(NAME)
    hub.stop()
    offline = load_model(NAME)
    assert (offline.fingerprint(), offline.origin) == (online.fingerprint(), online.origin)
    assert offline.vocabulary.fingerprint == online.vocabulary.fingerprint


def test_an_unknown_name(hub):
    with pytest.raises(InputError, match="lab/other: no such folder, and no such model"):
        load_model("lab/other")


def test_an_unreachable_hub_with_only_the_tokenizer_cached(hub):
    online = load_any_vocabulary(NAME)
    hub.stop()
    assert load_any_vocabulary(NAME).fingerprint == online.fingerprint
    with pytest.raises(InputError, match=f"{NAME}: .* cannot be fetched .*refused"):
        load_model(NAME)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t5-smal", "Did you mean 't5-small'"),
        ("t5-smal-nl8", "Did you mean 't5-small-nl8'"),
        ("t5-small-xx3", "cannot read 'xx3'"),
        ("t5-small", "such as google-t5/t5-small"),
        ("t5-efficient-small", "Write google/t5-efficient-small"),
        ("gpt2", "Write openai-community/gpt2"),
        ("bert", "no such architecture or folder"),
        ("", "no such architecture or folder"),
        ("runs/frist", "no such folder. Did you mean 'runs/first'"),
        ("./lab/small-gpt2", "no such folder"),
        ("a/b/c", "no such folder"),
        ("runs", "is not a model"),
        ("runs/first/model.safetensors", "is a file"),
    ],
)
def test_a_mistyped_name_is_explained_offline(name, message, hub, tmp_path, cli):
    (tmp_path / "runs/first").mkdir(parents=True)
    (tmp_path / "runs/first/model.safetensors").touch()
    outcome = cli("predict", name, "some text")
    assert outcome.code == 2
    assert message in outcome.err
    assert not hub.requests


def test_an_architecture_never_stands_in_for_a_folder_of_its_name(
    saved, byte_pairs, small_corpus, tmp_path, monkeypatch, cli
):
    monkeypatch.chdir(tmp_path)
    folder = saved("gpt2").rename("gpt2-smoke")
    byte_pairs.save("vocabulary")
    options = ("--vocab=vocabulary", "--corpus", small_corpus, "--show=1")
    options += ("--gin=CausalModeling.length=16",)
    for refused in (cli("pretrain", "gpt2-smoke", *options), cli("predict", "gpt2-smoke", "a")):
        assert refused.code == 2
        assert "Write ./gpt2-smoke for the folder, or rename it" in refused.err
    assert cli("pretrain", "./gpt2-smoke", *options).code == 0
    folder.rename("mine")
    assert cli("pretrain", "gpt2-smoke", *options).code == 0
