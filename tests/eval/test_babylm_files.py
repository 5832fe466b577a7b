"""The real BabyLM files, and the public GPT-2 on them. Skipped without the data or the hub."""

import math

import huggingface_hub
import pytest
import torch
import transformers
from huggingface_hub.utils import httpx

from structgen.eval.glue import glue_tasks
from structgen.eval.suite_items import read_items
from structgen.stages.evaluation import evaluate

NAME = "openai-community/gpt2"


@pytest.fixture(scope="module")
def public(real_data, ordinary_compiler):
    try:
        huggingface_hub.hf_hub_download(NAME, "model.safetensors")
    except (OSError, httpx.HTTPError) as error:
        pytest.skip(f"needs {NAME} from the hub: {error}")
    return NAME


@pytest.mark.parametrize(("suite", "items"), [("blimp", 59_875), ("blimp-supplement", 5_218)])
def test_the_pipelines_pairs_make_whole_suites(suite, items, real_data, tiny_model):
    model = tiny_model("t5", 0)
    results = evaluate(model, suite=suite, data=real_data / "babylm_eval", limit=1)
    assert (results["missing"], results["extra"], results["correct"]) == ([], [], 0)
    assert sum(data["available"] for data in results["data"].values()) == items


def test_every_glue_validation_line_is_read(real_data):
    folder = real_data / "babylm_eval/glue_filtered"
    examples = [
        glue_tasks.read_example(task, line)
        for name, task in glue_tasks.TASKS.items()
        for line in read_items(folder / f"{name}.valid.jsonl")
    ]
    assert len(examples) == glue_tasks.VALIDATION_ITEMS


# These come last, since the compiler stays changed until the end of this file.
def test_it_gets_the_posters_score_on_npi_present_1(public, real_data):
    data = real_data / "babylm_eval"
    results = evaluate(public, suite="blimp", data=data, subtasks=["npi_present_1"])
    assert (results["correct"], results["ties"], results["total"]) == (541, 0, 909)


def test_its_perplexity_on_switchboard_is_that_of_transformers(public, real_data):
    path = real_data / "babylm/dev/switchboard.dev"
    speech = [line.partition("\t")[2].strip() for line in path.read_text().splitlines()[:500]]
    encoded = transformers.AutoTokenizer.from_pretrained(public)(speech)["input_ids"]
    blocks = torch.tensor([token for ids in encoded for token in ids][:1024]).reshape(2, 512)
    with torch.inference_mode():
        loss = transformers.AutoModelForCausalLM.from_pretrained(public)(blocks, labels=blocks).loss
    results = evaluate(public, suite="perplexity", data=path, limit=2)
    assert results["perplexity"] == pytest.approx(math.exp(loss), rel=1e-3)
