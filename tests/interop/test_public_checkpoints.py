"""Public checkpoints against transformers. Each is downloaded once, into the hub's cache."""

import pytest
import torch
import transformers

from structgen.errors import InputError
from structgen.interop.loading import load_model
from structgen.tokens import batches

pytestmark = pytest.mark.usefixtures("ordinary_compiler")

T5S = ["google-t5/t5-small", "google/flan-t5-small"]
TEXTS = [
    "translate English to German: The heron that wasn't fishing has flown.",
    "Who  said “Naïve Café”, in 1984?",
    "My goat <extra_id_0> the <extra_id_1> today <extra_id_99>",
]


@pytest.fixture(scope="module")
def public(request):
    name = request.param
    try:
        model = load_model(name)
    except InputError as error:
        if "cannot be fetched" not in str(error):
            raise
        pytest.skip(f"needs the Hugging Face hub: {error}")
    loader = transformers.AutoModelForSeq2SeqLM if name in T5S else transformers.GPT2LMHeadModel
    reference = loader.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
    return model, reference, transformers.AutoTokenizer.from_pretrained(name)


def _ids(model, texts):
    end = [model.vocabulary.eos_id] if model.name in T5S else []
    return [model.vocabulary.encode_prompt(text) + end for text in texts]


@pytest.mark.parametrize("public", [*T5S, "openai-community/gpt2"], indirect=True)
def test_ids_and_logits_agree(public, our_logits, their_logits, record_property):
    model, reference, tokenizer = public
    texts = [*TEXTS, " ".join(TEXTS * 4)]
    ids = _ids(model, texts)
    assert ids == tokenizer(texts).input_ids
    inputs, mask = batches.pad(ids, max(map(len, ids)))
    batch = {"inputs": inputs, "input_mask": mask, "targets": inputs[::-1, :24].copy()}
    ours, theirs = torch.tensor(our_logits(model, batch)), their_logits(reference, batch)
    by_position = (ours - theirs).abs().amax(-1)
    record_property("largest_difference", float(by_position.max()))
    # Rounding shifts all of GPT-2's logits together at a few positions. There, transformers is
    # itself over 1e-3 from its float64 result, so the bound cannot hold for the largest.
    assert (by_position.max() if model.name in T5S else by_position.median()) < 1e-3
    assert (ours.log_softmax(-1) - theirs.log_softmax(-1)).abs().max() < 1e-3
    assert len(model.origin["revision"]) == 40


@pytest.mark.parametrize("public", T5S, indirect=True)
def test_greedy_outputs_agree_on_published_sentences(real_data, public, greedy_outputs):
    model, reference, tokenizer = public
    lines = (real_data / "transformations/question_have.gen").read_text().splitlines()[:100]
    texts = ["quest: " + line.partition(" quest\t")[0] for line in lines]
    prompts = _ids(model, texts)
    assert prompts == tokenizer(texts).input_ids
    ours, theirs = greedy_outputs(model, reference, prompts, model.vocabulary.eos_id, 32)
    assert ours == theirs
    assert len(set(map(tuple, ours))) > 10
