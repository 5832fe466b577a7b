"""`structgen.load`, against transformers and against the commands."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import structgen
from structgen import InputError

TEXTS = ["The otters swim here.", "It is hot, kettle.", "Some otter"]
SHAPE = {"initializer_range": 0.3, "hidden_size": 16, "num_attention_heads": 2}
CONFIGS = {
    "gpt2": transformers.GPT2Config(n_layer=2, n_positions=40, **SHAPE),
    "llama": transformers.LlamaConfig(num_hidden_layers=2, intermediate_size=32, **SHAPE),
    "t5": transformers.T5Config(
        num_layers=3, num_decoder_layers=1, d_model=16, d_ff=32, d_kv=8, num_heads=2
    ),
}


class Reference:
    """A model of several layers that transformers has made, with both ways of running it."""

    def __init__(self, family, tokenizer_folder, folder):
        torch.manual_seed(0)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_folder)
        config, self.is_t5 = CONFIGS[family], family == "t5"
        config.vocab_size, config.decoder_start_token_id = len(self.tokenizer), 0
        config.bos_token_id = config.eos_token_id = self.tokenizer.eos_token_id
        kind = "AutoModelForSeq2SeqLM" if self.is_t5 else "AutoModelForCausalLM"
        self.network = getattr(transformers, kind).from_config(config).eval().requires_grad_(False)
        self.network.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        self.folder, self.loaded = folder, structgen.load(folder)

    def words(self, text, lead=""):
        spaced = (lead + text).replace(" ", "| ").strip("|").split("|")
        return [self.tokenizer.encode(word, add_special_tokens=False) for word in spaced]

    def summed(self, ids, **inputs):
        logits = self.network(**{name: torch.tensor([row]) for name, row in inputs.items()}).logits
        return logits[0, -len(ids) :].log_softmax(-1)[range(len(ids)), ids].sum().item()

    def log_prob(self, text):
        end, words = self.tokenizer.eos_token_id, self.words(text, "" if self.is_t5 else " ")
        if not self.is_t5:
            ids = list(itertools.chain(*words))
            return self.summed(ids, input_ids=[end, *ids[:-1]])
        blank, total = self.tokenizer.convert_tokens_to_ids("<extra_id_0>"), 0
        for at, word in enumerate(words):
            masked = list(itertools.chain(*words[:at], [blank], *words[at + 1 :], [end]))
            total += self.summed(word, input_ids=masked, decoder_input_ids=[0, blank, *word[:-1]])
        return total

    def token_states(self, text):
        """For each word, (layers, its tokens, width)."""
        end, words = self.tokenizer.eos_token_id, self.words(text)
        ids = list(itertools.chain(*words))
        reader = self.network.encoder if self.is_t5 else self.network
        framed = torch.tensor([[*ids, end] if self.is_t5 else [end, *ids]])
        states = torch.cat(reader(framed, output_hidden_states=True).hidden_states).numpy()
        unframed = states[:, :-1] if self.is_t5 else states[:, 1:]
        return np.split(unframed, np.cumsum(list(map(len, words)))[:-1], axis=1)


@pytest.fixture(scope="module")
def references(gpt2, t5, tmp_path_factory):
    return {
        family: Reference(family, t5 if family == "t5" else gpt2, tmp_path_factory.mktemp(family))
        for family in CONFIGS
    }


@pytest.fixture
def decoder(references):
    return references["gpt2"].loaded


@pytest.mark.parametrize("family", CONFIGS)
def test_log_probabilities_are_transformers(references, family):
    reference = references[family]
    expected = list(map(reference.log_prob, TEXTS))
    assert reference.loaded.log_probs(TEXTS) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("family", CONFIGS)
def test_every_layers_states_are_transformers(references, family):
    reference = references[family]
    poolings = {
        "mean": lambda tokens: tokens.mean(axis=1),
        "sum": lambda tokens: tokens.sum(axis=1),
        "first": lambda tokens: tokens[:, 0],
        "last": lambda tokens: tokens[:, -1],
    }
    by_text = list(map(reference.token_states, TEXTS))
    assert max(word.shape[1] for word in by_text[0]) > 1
    for name, pool in poolings.items():
        states = reference.loaded.states(TEXTS, pooling=name)
        assert [each.words for each in states] == list(map(str.split, TEXTS))
        for ours, words in zip(states, by_text, strict=True):
            np.testing.assert_allclose(ours, np.stack(list(map(pool, words)), axis=1), atol=2e-4)


def test_states_keep_their_order_across_batches_and_widths(references):
    model = references["llama"].loaded
    texts = [" ".join(TEXTS * (1 + 5 * (number % 3 == 1))) + " It" * number for number in range(30)]
    together = model.states(texts, layers=[-1, 0])
    assert together[0].layers == [2, 0]
    for number in (0, 1, 28, 29):
        (alone,) = model.states(texts[number])
        np.testing.assert_allclose(together[number], alone.vectors[[2, 0]], atol=1e-4)


def test_a_word_without_a_token_has_no_state(decoder, caplog):
    (states,) = decoder.states("T|h|e otters", boundary="|")
    is_missing = np.isnan(states.vectors).all(axis=(0, 2))
    assert is_missing.tolist() == [False, True, False]
    assert states.flags[1] == "shared_token"
    assert "do not spell it" in caplog.text


@pytest.mark.parametrize(
    ("family", "options", "context"),
    [("gpt2", {}, ""), ("gpt2", {"rule": "no-space"}, ""), ("gpt2", {}, "It is."), ("t5", {}, "")],
)
def test_log_probabilities_are_those_of_evaluate(
    references, write_lines, saved_items, family, options, context
):
    reference, pair = references[family], {"good": TEXTS[0], "bad": f"*{TEXTS[1]}"}
    data = write_lines("mine.jsonl", [pair | {"context": context}])
    out = data.parent / "out"
    structgen.evaluate(reference.folder, suite="pairs", data=data, out=out, **options)
    (item,) = saved_items(out, "mine")
    scores = reference.loaded.log_probs(pair.values(), context=context, **options)
    assert scores.tolist() == [item["good"], item["bad"]]


def test_surprisals_are_the_table_of_the_command(references, tmp_path):
    reference, out = references["gpt2"], tmp_path / "words.csv"
    structgen.surprisal(reference.folder, TEXTS, split_punctuation=True, out=out)
    table = reference.loaded.surprisal(pd.Series(TEXTS), split_punctuation=True)
    pd.testing.assert_frame_equal(table.drop(columns="flag"), pd.read_csv(out).drop(columns="flag"))


def test_outputs_are_transformers(references):
    reference = references["gpt2"]
    ids = torch.tensor([reference.tokenizer.encode(TEXTS[0])])
    written = reference.network.generate(ids, max_new_tokens=5, do_sample=False)[0, ids.shape[1] :]
    expected = reference.tokenizer.decode(written, skip_special_tokens=True)
    assert reference.loaded.generate(TEXTS[0], max_length=5) == [expected]


def test_later_calls_compile_nothing(decoder, caplog):
    def call_all(texts):
        decoder.log_probs(texts), decoder.surprisal(texts), decoder.states(texts)
        decoder.generate(texts, max_length=5)

    call_all(["It swims", "A kettle", "It"])
    with jax.log_compiles():
        call_all(["The otter", "It is", "here", "A"])
        assert "Compiling" not in caplog.text
        decoder.generate("It", max_length=7)
    assert "Compiling" in caplog.text


def test_log_probabilities_say_what_was_changed_in_a_text(decoder, caplog):
    with caplog.at_level("INFO", logger="structgen"):
        marked, plain = decoder.log_probs(["*Some otter", "Some otter"])
    assert marked == plain
    assert "off 1 item, first at sentence 1" in caplog.text


def test_no_texts_give_no_results(decoder):
    assert decoder.log_probs([]).shape == (0,)
    assert decoder.surprisal([]).empty
    assert decoder.generate([]) == decoder.states([]) == []


@pytest.mark.parametrize(
    ("method", "texts", "options", "message"),
    [
        ("log_probs", ["It", float("nan")], {}, "sentence 2: is a float"),
        ("log_probs", pd.DataFrame({"sentence": TEXTS}), {}, "is a DataFrame"),
        ("log_probs", " ", {}, "sentence 1: a sentence has no tokens"),
        ("log_probs", TEXTS, {"context": ["It"]}, "1 strings for 3 texts"),
        ("generate", [["It", "is"]], {}, "is a list"),
        ("states", "It " * 50, {}, "has room for 40"),
        ("states", "It", {"layers": 3}, "to 2, the last layer"),
        ("states", "It", {"pooling": "means"}, "Did you mean 'mean'"),
    ],
)
def test_bad_input_is_refused(decoder, method, texts, options, message):
    with pytest.raises(InputError, match=message):
        getattr(decoder, method)(texts, **options)


def test_t5_has_no_surprisal(references):
    with pytest.raises(InputError, match=r"has no surprisal.*use log_probs"):
        references["t5"].loaded.surprisal(TEXTS)


def test_it_says_what_it_is(references):
    reference = references["gpt2"]
    assert repr(reference.loaded) == f"<LoadedModel '{reference.folder}': GPT-2, width 16, float32>"
    assert (
        repr(reference.loaded.states("It is"))
        == "[<WordStates of 'It is': 3 layers x 2 words x 16>]"
    )
