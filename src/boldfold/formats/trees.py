"""Trees of arrays and JSON values, stored as JSON beside safetensors.

A tree is split into an *outline*, which is plain JSON, and its arrays. Tuples come back as lists,
NumPy scalars as Python numbers, and arrays in C order and little-endian.
"""

import ctypes
import json
import mmap
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import safetensors.numpy
from isal.isal_zlib import crc32

from boldfold.arrays import Array, Tree

# Below this size, reading a file is cheaper than mapping it.
MAPPED_FROM_BYTES = 128 * 1024

_DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"{kind}{8 * n}": np.dtype(f"<{kind.lower()}{n}") for kind in "IU" for n in (1, 2, 4, 8)},
    **{f"F{8 * n}": np.dtype(f"<f{n}") for n in (2, 4, 8)},
}

DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError)
"""What reading a damaged tree can raise."""


def split_tree(tree: Tree) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the outline of a tree, and its arrays in the form that safetensors takes.

    The outline holds the tree with ``None`` in place of each array, and where each array belongs.
    An array of a type that safetensors lacks (complex, long double) is stored as bytes.
    """
    slots: list[dict[str, Any]] = []
    arrays: dict[str, Array] = {}

    def strip(node: Any, place: tuple[str | int, ...]) -> Any:
        if isinstance(node, np.generic):
            node = node.item()
        if node is None or isinstance(node, str | int | float):
            return node
        if isinstance(node, dict) and all(isinstance(key, str) for key in node):
            return {key: strip(value, (*place, key)) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [strip(value, (*place, index)) for index, value in enumerate(node)]
        if isinstance(node, np.ndarray | np.number | complex):
            array = np.asarray(node)
            if array.dtype.kind in "biufc":
                array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
                slots.append({"place": place})
                if array.dtype not in _DTYPES.values():
                    slots[-1].update(dtype=array.dtype.str, shape=array.shape)
                    array = array.reshape(-1).view(np.uint8)
                arrays[str(len(arrays))] = array
                return None
        raise TypeError(
            f"Cannot store the {type(node).__name__} at {list(place)}: a tree holds numeric "
            "arrays, JSON values, lists, and dictionaries with text keys"
        )

    return {"tree": strip(tree, ()), "arrays": slots}, arrays


def join_tree(outline: dict[str, Any], arrays: dict[str, Array]) -> Tree:
    """Undo `split_tree`, filling the outline's tree in place."""
    for number, slot in enumerate(outline["arrays"]):
        array, node = arrays[str(number)], outline["tree"]
        if "dtype" in slot:
            array = array.view(slot["dtype"]).reshape(slot["shape"])
        for step in slot["place"][:-1]:
            node = node[step]
        node[slot["place"][-1]] = array
    return outline["tree"]


def encode_tree(tree: Tree) -> bytes:
    """Return one safetensors file that holds the tree, with outline and checksum as metadata."""
    outline, arrays = split_tree(tree)
    text = json.dumps(outline, separators=(",", ":"))
    return safetensors.numpy.save(arrays, {"outline": text, "crc32": _checksum(text, arrays)})


def read_tree(path: str | Path, *, verify: bool = False) -> Tree:
    """Read a file made by `encode_tree`. Its arrays are read-only, and mapped if it is large.

    With `verify`, the whole file is checked, and damage raises one of `DAMAGE`.
    """
    arrays, metadata = view_safetensors(_file_content(path))
    if verify and metadata["crc32"] != _checksum(metadata["outline"], arrays):
        raise ValueError(f"{path} does not match its checksum")
    return join_tree(json.loads(metadata["outline"]), arrays)


def view_safetensors(content: memoryview) -> tuple[dict[str, Array], dict[str, str]]:
    """Return the arrays of a safetensors file as views of its bytes, and its metadata.

    The safetensors library would copy every array. The file starts with the length of its header
    as 8 little-endian bytes; the header is JSON with offsets into the bytes that follow.
    """
    start = 8 + int.from_bytes(content[:8], "little")
    header = orjson.loads(content[8:start])
    metadata, arrays = header.pop("__metadata__", {}), {}
    for name, spec in header.items():
        offset = start + spec["data_offsets"][0]
        arrays[name] = np.ndarray(spec["shape"], _DTYPES[spec["dtype"]], content, offset)
    return arrays, metadata


def _checksum(outline: str, arrays: dict[str, Array]) -> str:
    total = crc32(outline.encode())
    for name, array in sorted(arrays.items()):
        total = crc32(f"{name}{array.dtype.str}{array.shape}".encode(), total)
        total = crc32(array.reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"


def _file_content(path: str | Path) -> memoryview:
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        n_bytes = os.lseek(descriptor, 0, os.SEEK_END)
        if n_bytes < MAPPED_FROM_BYTES:
            os.lseek(descriptor, 0, os.SEEK_SET)
            return memoryview(os.read(descriptor, n_bytes))
        if sys.platform == "win32":
            return memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
        return np.asarray(_Mapping(descriptor, n_bytes)).data
    finally:
        os.close(descriptor)


if sys.platform != "win32":
    _LIBC = ctypes.CDLL(None, use_errno=True)
    _LIBC.mmap.restype = ctypes.c_ssize_t
    _LIBC.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    _LIBC.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]

    class _Mapping:
        """A read-only mapping of a file, which ends with the last array that uses it.

        Before Python 3.13, `mmap.mmap` keeps a descriptor open for each mapping, and a large
        cohort would pass the usual limit of 1,024.
        """

        _span: tuple[int, int] | None = None
        _unmap = _LIBC.munmap

        def __init__(self, descriptor: int, n_bytes: int) -> None:
            address = _LIBC.mmap(None, n_bytes, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
            if address == -1:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            self._span = address, n_bytes
            self.__array_interface__ = {
                "version": 3,
                "shape": (n_bytes,),
                "typestr": "|u1",
                "data": (address, True),
            }

        def __del__(self) -> None:
            if self._span:
                self._unmap(*self._span)
