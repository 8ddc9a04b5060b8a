import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from boldfold.formats.trees import DAMAGE, MAPPED_FROM_BYTES, encode_tree, read_tree

DTYPES = st.sampled_from(
    ["?", "i1", "u1", "<i2", ">u2", "<i4", ">i8", "<u8", "<f2", "<f4", ">f4", "<f8", "c8", ">c16"]
)
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=4))
LEAVES = st.one_of(
    ARRAYS,
    ARRAYS.map(np.transpose),
    ARRAYS.filter(np.ndim).map(lambda array: array[::-2]),
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.characters()),
)
NODES = st.recursive(
    LEAVES, lambda node: st.lists(node) | st.dictionaries(st.text(), node), max_leaves=8
)


def stored(folder, tree):
    path = folder / "tree.safetensors"
    path.write_bytes(encode_tree(tree))
    return path


def described(node):
    if isinstance(node, dict):
        return [(key, described(value)) for key, value in node.items()]
    if isinstance(node, list):
        return tuple(map(described, node))
    if isinstance(node, np.ndarray):
        return node.dtype.name, node.shape, repr(node.tolist())
    return repr(node)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(node=NODES)
def test_any_tree_comes_back_the_same(tmp_path_factory, node):
    path = stored(tmp_path_factory.getbasetemp(), {"node": node})
    assert described(read_tree(path, verify=True)["node"]) == described(node)


def test_scalars_and_tuples_come_back_as_plain_python(tmp_path):
    tree = {"values": (np.float32(0.5), np.int64(2), np.True_, np.str_("a"))}
    assert repr(read_tree(stored(tmp_path, tree))) == "{'values': [0.5, 2, True, 'a']}"


def test_long_doubles_keep_their_precision(tmp_path):
    thirds = np.ones(2, np.longdouble) / 3
    assert (read_tree(stored(tmp_path, {"thirds": thirds}))["thirds"] == thirds).all()


@pytest.mark.parametrize("leaf", [{1: 2}, Path("a"), np.array(["a"]), np.array([None]), {1}])
def test_what_would_not_come_back_the_same_is_refused_with_its_place(leaf):
    with pytest.raises(TypeError, match=r"\['a', 1\]"):
        encode_tree({"a": [0, leaf]})


def test_the_safetensors_library_reads_the_same_arrays(tmp_path):
    tree = {"a": np.arange(3, dtype=np.int8), "b": np.arange(6.0).reshape(2, 3).T}
    theirs = safetensors.numpy.load_file(stored(tmp_path, tree))
    np.testing.assert_equal([theirs["0"], theirs["1"]], [tree["a"], tree["b"]])


@pytest.mark.parametrize("n_values", [3, MAPPED_FROM_BYTES])
def test_arrays_are_read_only_and_aligned(tmp_path, n_values):
    tree = read_tree(stored(tmp_path, {"odd": np.ones(3, bool), "values": np.ones(n_values)}))
    assert tree["values"].flags.aligned
    with pytest.raises(ValueError, match="WRITEABLE"):
        tree["values"].flags.writeable = True


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's table of mappings")
def test_a_mapping_holds_no_descriptor_and_ends_with_its_last_array(tmp_path):
    path, process = stored(tmp_path, {"values": np.arange(MAPPED_FROM_BYTES)}), psutil.Process()
    n_open = process.num_fds()
    tails = [read_tree(path)["values"][-2:] for _ in range(50)]
    assert process.num_fds() <= n_open
    assert Path("/proc/self/maps").read_text().count(str(path)) == 50
    assert tails[0].tolist() == [MAPPED_FROM_BYTES - 2, MAPPED_FROM_BYTES - 1]
    del tails
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_no_flipped_bit_or_truncation_yields_another_tree(tmp_path):
    tree = {"a": np.arange(4, dtype="f4"), "b": [np.ones((2, 1), "i4"), 1.5, "text"]}
    whole, path = encode_tree(tree), tmp_path / "damaged"
    damaged = [whole[:length] for length in range(len(whole))] + [
        whole[:index] + bytes([whole[index] ^ bit]) + whole[index + 1 :]
        for index in range(len(whole))
        for bit in (1, 4, 128)
    ]
    for content in damaged:
        path.write_bytes(content)
        try:
            found = read_tree(path, verify=True)
        except DAMAGE:
            continue
        finally:
            path.unlink()
        assert described(found) == described(tree)
