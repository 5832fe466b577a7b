import functools
import hashlib
import http.server
import json
import shutil
import threading

import huggingface_hub
import pytest

from structgen.tokens.tokenizer_json import train_byte_pairs
from structgen.tokens.unigram import train_unigram

LINES = [
    f"{subject} {verb} {thing}{end}"
    for subject in ("The heron", "My neighbour's goat", "A café owner", "Nobody")
    for verb in ("hasn't seen", "follows", "was painting")
    for thing in ("those 12 boats", "the river, again", "what you call “home”")
    for end in (".", " ?")
]


@pytest.fixture(scope="session")
def unigram():
    return train_unigram(LINES, 150)


@pytest.fixture(scope="session")
def byte_pairs():
    return train_byte_pairs(LINES, 300)


@pytest.fixture(scope="session")
def references(tmp_path_factory):
    """Small random models, made and saved by transformers: name -> (model, folder)."""
    import torch
    import transformers

    t5 = {"vocab_size": 300, "d_model": 16, "d_kv": 6, "d_ff": 24, "num_heads": 4}
    t5 |= {
        "num_layers": 1,
        "num_decoder_layers": 2,
        "decoder_layers": 2,
        "decoder_start_token_id": 0,
    }
    gpt2 = {"vocab_size": 300, "n_embd": 16, "n_head": 4, "n_layer": 2, "n_positions": 200}
    gpt2 |= {"bos_token_id": 0, "eos_token_id": 0}
    decoder = {"vocab_size": 300, "hidden_size": 16, "intermediate_size": 24}
    decoder |= {"num_hidden_layers": 2, "max_position_embeddings": 200, "eos_token_id": 0}
    stretched = {"rope_type": "llama3", "rope_theta": 50.0, "factor": 8.0}
    stretched |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    configs = {
        "neox": transformers.GPTNeoXConfig(**decoder, num_attention_heads=2),
        "neox-serial": transformers.GPTNeoXConfig(
            **decoder,
            num_attention_heads=4,
            use_parallel_residual=False,
            hidden_act="gelu_fast",
            attention_bias=False,
            tie_word_embeddings=True,
            rope_parameters={"rope_type": "default", "rope_theta": 9, "partial_rotary_factor": 1},
        ),
        "llama": transformers.LlamaConfig(
            **decoder, num_attention_heads=4, num_key_value_heads=2, tie_word_embeddings=True
        ),
        # Some of its frequencies stay, some are stretched, and some lie between.
        "llama-3": transformers.LlamaConfig(
            **decoder,
            num_attention_heads=2,
            num_key_value_heads=1,
            head_dim=12,
            attention_bias=True,
            mlp_bias=True,
            rms_norm_eps=1e-2,
            rope_parameters=stretched | {"original_max_position_embeddings": 40},
        ),
        "t5-1.0": transformers.T5Config(**t5),
        "t5-1.1": transformers.T5Config(
            **t5,
            feed_forward_proj="gated-gelu",
            tie_word_embeddings=False,
            relative_attention_num_buckets=16,
            relative_attention_max_distance=50,
        ),
        "gpt2": transformers.GPT2Config(**gpt2),
        "gpt2-scaled": transformers.GPT2Config(
            **gpt2,
            n_inner=24,
            scale_attn_by_inverse_layer_idx=True,
            layer_norm_epsilon=1e-2,
            activation_function="gelu",
        ),
    }
    made = {}
    for name, config in configs.items():
        torch.manual_seed(0)
        is_t5 = config.model_type == "t5"
        loader = transformers.AutoModelForSeq2SeqLM if is_t5 else transformers.AutoModelForCausalLM
        model = loader.from_config(config).eval()
        if name == "t5-1.1":
            model.lm_head.weight = torch.nn.Parameter(torch.empty_like(model.shared.weight))
        # Fresh norms are all ones and biases all zeros, which would hide a mix-up between them.
        for key, weight in model.named_parameters():
            is_scale = weight.ndim == 1 and key.endswith("weight")
            weight.data.normal_(mean=float(is_scale), std=0.1 if key.endswith(".bias") else 0.3)
        model.save_pretrained(folder := tmp_path_factory.mktemp("reference"))
        made[name] = model, folder
    return made


@pytest.fixture
def saved(references, tmp_path):
    """Copies a reference's folder, with changes to its configuration."""

    def copy(name, **changes):
        folder = shutil.copytree(references[name][1], tmp_path / "model")
        config = json.loads((folder / "config.json").read_text()) | changes
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    return copy


@pytest.fixture(scope="session")
def our_logits():
    import jax

    def logits(model, batch):
        network = model.architecture.network()
        return jax.device_get(jax.jit(network.apply)({"params": model.params}, batch))

    return logits


@pytest.fixture(scope="session")
def their_logits():
    import torch

    def logits(reference, batch):
        ids, mask = torch.tensor(batch["inputs"]).long(), torch.tensor(batch["input_mask"]).long()
        if not reference.config.is_encoder_decoder:
            return reference(ids).logits
        return reference(ids, mask, labels=torch.tensor(batch["targets"]).long()).logits

    return logits


@pytest.fixture(scope="session")
def greedy_outputs():
    """What we and transformers each generate from the same prompts."""
    import torch

    from structgen.inference.generation import generate
    from structgen.settings.schema import Decoding, Layout
    from structgen.training import sharding

    def theirs(reference, prompts, eos_id, length):
        is_t5, rows = reference.config.is_encoder_decoder, [torch.tensor(p) for p in prompts]
        options = {"batch_first": True, "padding_side": "right" if is_t5 else "left"}
        ids = torch.nn.utils.rnn.pad_sequence(rows, **options)
        mask = torch.nn.utils.rnn.pad_sequence([torch.ones_like(row) for row in rows], **options)
        outputs = reference.generate(
            ids,
            attention_mask=mask,
            max_new_tokens=length,
            eos_token_id=eos_id,
            pad_token_id=eos_id,
        )
        new = outputs[:, 1 if is_t5 else ids.shape[1] :].tolist()
        return [[token for token in row if token != eos_id] for row in new]

    def both(model, reference, prompts, eos_id, length):
        network, mesh = model.architecture.network(), sharding.build_mesh(Layout())
        settings = Decoding(max_length=length, batch_size=128)
        ours = generate(network, model.params, prompts, eos_id, settings, mesh)
        return ours, theirs(reference, prompts, eos_id, length)

    return both


class Hub(http.server.HTTPServer):
    """A stand-in for the hub, with one model."""

    model = "lab/small-gpt2"

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), HubRequest)
        self.revisions, self.requests, self.is_gated = {"main": files}, [], False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def commit(self, revision):
        return hashlib.sha1(revision.encode()).hexdigest()

    def stop(self):
        self.shutdown()
        self.server_close()

    def answer(self, path):
        """The status, the one header that explains it, and the body."""
        self.requests.append(path)
        _, is_known, rest = path.partition("?")[0].partition(f"/{self.model}")
        if not is_known:
            return 404, ("X-Error-Code", "RepoNotFound"), b""
        if rest == "/refs":
            branches = [{"name": name, "ref": name, "targetCommit": ""} for name in self.revisions]
            listing = {"branches": branches, "tags": [], "converts": []}
            return 200, ("Content-Type", "application/json"), json.dumps(listing).encode()
        _, action, asked, *file = (rest or "/revision/main").split("/")
        revision = next((r for r in self.revisions if asked in (r, self.commit(r))), None)
        if revision is None:
            return 404, ("X-Error-Code", "RevisionNotFound"), b""
        files, commit = self.revisions[revision], ("X-Repo-Commit", self.commit(revision))
        if action == "revision":
            listing = {"id": self.model, "siblings": [{"rfilename": name} for name in files]}
            return 200, commit, json.dumps(listing | {"sha": commit[1]}).encode()
        if self.is_gated:
            return 401, ("X-Error-Code", "GatedRepo"), b""
        return 200, commit, files[file[0]]


class HubRequest(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        status, header, body = self.server.answer(self.path)
        self.send_response(status)
        self.send_header(*header)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(references, byte_pairs, tmp_path, monkeypatch):
    files = {path.name: path.read_bytes() for path in references["gpt2"][1].iterdir()}
    hub = Hub(files | {"tokenizer.json": byte_pairs.stored, "pytorch_model.bin": b"a second copy"})
    options = {"endpoint": f"http://127.0.0.1:{hub.server_port}", "token": False}
    download = functools.partial(huggingface_hub.hf_hub_download, **options)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    for name in ("model_info", "list_repo_refs"):
        monkeypatch.setattr(huggingface_hub, name, getattr(huggingface_hub.HfApi(**options), name))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.chdir(tmp_path)
    yield hub
    hub.stop()
