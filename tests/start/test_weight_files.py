"""Mapped weights, against the safetensors library's own reader and NumPy's plain copies."""

import io

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
import safetensors.numpy
from etils import epath
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from structgen.errors import InputError
from structgen.families.sizes import named_architecture
from structgen.inference.network_models import ready_to_run
from structgen.interop import weight_files, weight_table
from structgen.interop.loading import load_model
from structgen.models.host_weights import as_tree, by_path
from structgen.training import checkpoints

TENSORS = st.dictionaries(
    st.text("ab.0", min_size=1, max_size=3),
    arrays.arrays(
        st.sampled_from([np.float32, np.float16, np.int64, np.uint8]),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
    min_size=1,
)


@settings(max_examples=25)
@given(TENSORS, st.integers(0, 7))
def test_a_mapped_file_gives_the_librarys_tensors(tmp_path_factory, tensors, padding):
    content = safetensors.numpy.save(tensors)
    # Early files, such as GPT-2's, have a header of any length, which leaves tensors unaligned.
    end = 8 + int.from_bytes(content[:8], "little")
    header = content[8:end] + b" " * padding
    content = len(header).to_bytes(8, "little") + header + content[end:]
    (path := tmp_path_factory.mktemp("mapped") / "weights").write_bytes(content)
    with path.open("rb") as stream:
        mapped = weight_files._read_safetensors(stream)
    for tensor in mapped.values():
        weight_files.release(tensor)
    np.testing.assert_equal(mapped, safetensors.numpy.load(content))


@given(TENSORS, st.data())
def test_a_file_of_any_other_length_is_refused(tensors, data):
    content = safetensors.numpy.save(tensors)
    length = data.draw(st.integers(0, len(content) + 8).filter(lambda n: n != len(content)))
    with pytest.raises(ValueError, match=r"header|cut short|more bytes"):
        weight_files._read_safetensors(io.BytesIO((content + bytes(8))[:length]))


@pytest.mark.parametrize("size", ["gpt2", "gpt-neox", "llama", "roberta", "t5"])
def test_weights_come_back_from_their_tensors(size):
    architecture, rng = named_architecture(f"{size}-smoke-ff150", 70), np.random.default_rng(0)
    shapes, table = architecture.weight_shapes(), list(architecture.weight_table())
    params = as_tree({path: rng.random(shape, np.float32) for path, shape in shapes.items()})
    tensors = weight_table.to_tensors(params, table)
    np.testing.assert_equal(weight_table.to_params(tensors, table, architecture, size), params)
    # Fingerprints in stored records were taken in JAX's order.
    assert list(map(id, by_path(params).values())) == list(map(id, jax.tree.leaves(params)))


def test_a_weight_that_a_familys_table_lacks_is_not_left_as_it_was_in_memory():
    architecture = named_architecture("gpt2-smoke", 70)
    shapes = architecture.weight_shapes()
    params = as_tree({path: np.ones(shape, np.float32) for path, shape in shapes.items()})
    table = [weight for weight in architecture.weight_table() if weight.ours != "final_norm/bias"]
    with pytest.raises(InputError, match="weight_table of GPT2 lacks final_norm/bias"):
        weight_table.to_params(weight_table.to_tensors(params, table), table, architecture, "mine")


def test_a_cpu_runs_loaded_weights_where_they_lie(save_model):
    model = load_model(save_model())
    placed = by_path(ready_to_run(model).placed.params)
    for path, array in by_path(model.params).items():
        assert placed[path].unsafe_buffer_pointer() == array.ctypes.data


def test_a_runs_weights_are_those_that_orbax_restores(tiny_run):
    params = load_model(tiny_run).params
    with ocp.StandardCheckpointer() as checkpointer:
        restored = checkpointer.restore(tiny_run / "checkpoints/2/params", params)
    jax.tree.map(np.testing.assert_array_equal, params, restored)


def test_a_runs_weights_are_never_stretched_to_another_architecture(tiny_run):
    shapes = load_model(tiny_run).architecture.weight_shapes() | {"final_norm/bias": (2, 64)}
    with pytest.raises(InputError, match="not those of the run's architecture"):
        checkpoints.read_params(epath.Path(tiny_run, "checkpoints"), 2, shapes)
