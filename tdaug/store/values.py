"""Leaves and their metadata as JSON beside a block of bytes. Nothing is pickled.

JSON's own values stand for themselves. Any other is an object whose first key says what it is.
"""

import dataclasses
import enum
import functools
import math
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch

from tdaug import formulas
from tdaug.containers.leaves import is_leaf_type, plain
from tdaug.store import tensors

_ALIGNMENT = 8
_COLLECTIONS: dict[str, Any] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "size": torch.Size,
}
_TAGS = {kind: tag for tag, kind in _COLLECTIONS.items()}
_DTYPES = {str(v).removeprefix("torch."): v for v in vars(torch).values() if type(v) is torch.dtype}
FORMULAS = {
    name: value
    for name, value in vars(formulas).items()
    if getattr(value, "__module__", None) == formulas.__name__
}
"""The only functions that can be stored: those that a plan's colour steps name."""


class Encoder:
    """Encodes the values of one record, and gathers their bytes and the classes that they name."""

    def __init__(self) -> None:
        self.chunks: list[Any] = []
        self.types: set[str] = set()
        self._size = 0

    def encode(self, value: Any, is_mask: bool = False) -> Any:
        kind = type(value)
        if isinstance(value, torch.Tensor):
            spec, data = tensors.pack(plain(value), is_mask)
            encoded = {"tensor": self._add(data), **spec}
            if is_leaf_type(kind):
                encoded |= {"type": self._name(kind), "fields": self._fields(vars(value))}
            return encoded
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if kind is list:
            return [self.encode(item, is_mask) for item in value]
        if kind in _TAGS:
            items = value if isinstance(value, tuple) else sorted(value, key=repr)
            return {_TAGS[kind]: [self.encode(item) for item in items]}
        if kind is dict:
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if kind is bytes:
            return {"bytes": self._add(value)}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OVT":
            tag = "array" if isinstance(value, np.ndarray) else "scalar"
            return {tag: self._add(value.tobytes()), "dtype": value.dtype.str, "shape": value.shape}
        if kind is torch.dtype:
            return {"torch": str(value).removeprefix("torch.")}
        if callable(value) and FORMULAS.get(name := getattr(value, "__name__", "")) is value:
            return {"formula": name}
        if isinstance(value, PurePath):
            return {"path": value.as_posix()}
        if isinstance(value, enum.Enum):
            return {"enum": self._name(kind), "value": self.encode(value.value)}
        if _is_named_tuple(kind):
            return {"namedtuple": self._name(kind), "fields": self._fields(value._asdict())}
        if dataclasses.is_dataclass(kind):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {"dataclass": self._name(kind), "fields": self._fields(fields)}
        raise TypeError(
            f"it holds a {kind.__module__}.{kind.__qualname__}. Convert that to tensors, numbers, "
            "text or containers of them (ta.to_image converts a Pillow image), or leave it out"
        )

    def _fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.encode(fields[name]) for name in sorted(fields)}

    def _name(self, kind: type) -> str:
        self.types.add(name := name_of(kind))
        return name

    def _add(self, data: Any) -> list[int]:
        start = self._size
        self.chunks += [data, padding(len(data))]
        self._size += len(data) + len(self.chunks[-1])
        return [start, start + len(data)]


def decode(value: Any, data: np.ndarray, types: Mapping[str, Any], lend: bool = False) -> Any:
    """The inverse of ``Encoder.encode``. Only with ``lend`` may a tensor be a view of ``data``."""
    if type(value) is list:
        return [decode(item, data, types) for item in value]
    if type(value) is not dict:
        return value
    tag, content = next(iter(value.items()))
    fields = {name: decode(item, data, types) for name, item in value.get("fields", {}).items()}
    if tag == "tensor":
        tensor = tensors.unpack(value, data[slice(*content)], lend)
        if "type" in value:
            tensor = tensor.as_subclass(types[value["type"]])
            vars(tensor).update(fields)
        return tensor
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](decode(content, data, types))
    if tag in ("torch", "formula"):
        return (_DTYPES if tag == "torch" else FORMULAS)[content]
    if tag == "enum":
        return types[content](decode(value["value"], data, types))
    if tag == "namedtuple":
        return tuple.__new__(types[content], (fields[name] for name in types[content]._fields))
    if tag == "dataclass":
        instance = object.__new__(types[content])
        for name, item in fields.items():
            object.__setattr__(instance, name, item)
        return instance
    if tag in ("array", "scalar"):
        array = np.frombuffer(data[slice(*content)], value["dtype"]).reshape(value["shape"]).copy()
        return array if tag == "array" else array[()]
    if tag == "bytes":
        return data[slice(*content)].tobytes()
    return {"dict": dict, "float": float, "path": Path}[tag](decode(content, data, types))


def padding(size: int) -> bytes:
    return bytes(-size % _ALIGNMENT)


def find_type(name: str) -> type | None:
    """A class that this process has already defined. A store cannot make it import anything."""
    module, _, path = name.partition(":")
    found: Any = functools.reduce(
        lambda owner, part: getattr(owner, "__dict__", {}).get(part),
        path.split("."),
        sys.modules.get(module),
    )
    if not isinstance(found, type):  # defined in a function, perhaps
        matches = [kind for kind in subclasses(torch.Tensor) if name_of(kind) == name]
        return matches[-1] if matches else None
    is_record = dataclasses.is_dataclass(found) or _is_named_tuple(found)
    return found if is_record or issubclass(found, torch.Tensor | enum.Enum) else None


def name_of(kind: type) -> str:
    # A spawned worker knows the main script under another name.
    return f"{kind.__module__.replace('__mp_main__', '__main__')}:{kind.__qualname__}"


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def subclasses(kind: Any) -> Iterator[type]:
    for child in kind.__subclasses__():
        yield child
        yield from subclasses(child)
