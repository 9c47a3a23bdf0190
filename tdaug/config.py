"""Pipelines as plain data, for JSON or YAML. Loading builds registered classes and nothing else."""

import dataclasses
import difflib
import enum
import inspect
import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import torch
from torchvision import tv_tensors

from tdaug import roles, transforms
from tdaug.transforms import Transform

VERSION = 1
T = TypeVar("T", bound=type[Transform])

_TRANSFORMS: dict[str, Any] = {
    name: kind
    for name in transforms.__all__
    if dataclasses.is_dataclass(kind := getattr(transforms, name))
}
_ROLES = {name: getattr(roles, name) for name in roles.__all__ if name not in ("COCO_FLIP", "Role")}
_DTYPES = {
    str(value).removeprefix("torch."): value
    for value in vars(torch).values()
    if isinstance(value, torch.dtype)
}
_TYPES = {
    n: getattr(tv_tensors, n) for n in ("Image", "Video", "Mask", "BoundingBoxes", "KeyPoints")
}
_FORMS = {
    "transform": ("args",), "role": ("args",), "items": (), "dtype": ("tensor",), "type": (),
    "source": (),
}  # fmt: skip
"""The key that says what a dict stands for, and the others that it may have."""


def register(kind: T) -> T:
    """Let configs name a transform of your own, which is a dataclass. Use it as a decorator."""
    if not (
        isinstance(kind, type) and issubclass(kind, Transform) and dataclasses.is_dataclass(kind)
    ):
        raise TypeError(f"register takes a dataclass that derives from ta.Transform, not {kind!r}.")
    if _TRANSFORMS.get(kind.__name__, kind).__module__ != kind.__module__:
        raise ValueError(f"Another transform is registered as {kind.__name__}. Rename this one.")
    _TRANSFORMS[kind.__name__] = kind
    return kind


def to_config(transform: Transform) -> dict[str, Any]:
    """Dicts, lists, strings and numbers that describe a pipeline. Defaults are left out."""
    if not isinstance(transform, Transform):
        raise TypeError(f"to_config takes one of our transforms, not {transform!r}.")
    return {"version": VERSION, "pipeline": _encoded(transform, "pipeline", [])}


def _encoded(value: Any, where: str, sources: list[Any]) -> Any:
    if isinstance(value, Transform | roles.Role):
        tag, known = (
            ("role", _ROLES) if isinstance(value, roles.Role) else ("transform", _TRANSFORMS)
        )
        if known.get(name := type(value).__name__) is not type(value):
            raise TypeError(f"{where} is a {name}, which is not registered. Use @ta.register.")
        arguments = {
            key: _source(each, sources) if key == "source" and hasattr(value, "draw_mix")
            else _encoded(each, f"{where}.{key}", sources)
            for key, each in _arguments(value).items()
        }  # fmt: skip
        return {tag: name, "args": arguments} if arguments else {tag: name}
    if isinstance(value, enum.Enum):
        return _encoded(value.value, where, sources)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [_encoded(each, f"{where}[{i}]", sources) for i, each in enumerate(value)]
    if isinstance(value, Mapping):
        return {"items": _encoded(list(value.items()), where, sources)}
    if isinstance(value, torch.dtype):
        return {"dtype": str(value).removeprefix("torch.")}
    if isinstance(value, torch.Tensor):
        return {"tensor": value.tolist(), **_encoded(value.dtype, where, sources)}
    if isinstance(value, type) and value in _TYPES.values():
        return {"type": value.__name__}
    raise TypeError(
        f"{where} is {value!r}, which a config cannot hold. Write a function as a ta.Transform and "
        "@ta.register it, or add it to the pipeline after loading."
    )


def _arguments(value: Any) -> dict[str, Any]:
    if isinstance(value, transforms.Views):
        return dict(value.views)
    given = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
    return {
        field.name: each
        for field, each in given
        if field.init and not (type(each) is type(field.default) and each == field.default)
    }


def _source(source: Any, sources: list[Any]) -> dict[str, bool]:
    sources.append(source)
    if source is not sources[0]:
        raise ValueError("The mixes have different sources, and from_config takes only one.")
    return {"source": True}


def from_config(data: Mapping[str, Any] | str, *, source: Any = None) -> Transform:
    """The pipeline that ``to_config`` described, from its result or from JSON or YAML text.

    A config holds no dataset, so mixes that had a ``source`` get this one.
    """
    config = _parsed(data) if isinstance(data, str) else data
    if not isinstance(config, Mapping) or config.keys() != {"version", "pipeline"}:
        raise ValueError(
            "A config has the keys 'version' and 'pipeline', as ta.to_config makes it."
        )
    if config["version"] != VERSION:
        raise ValueError(
            f"The config has format version {config['version']!r}, and this tdaug reads {VERSION}."
        )
    pipeline = _decoded(config["pipeline"], "pipeline", source)
    if not isinstance(pipeline, Transform):
        raise ValueError(f"'pipeline' has to name a transform, not {config['pipeline']!r}.")
    return pipeline


def _parsed(text: str) -> Any:
    import yaml

    try:
        return json.loads(text)  # YAML would take JSON's 1e-05 for a string
    except ValueError:
        return yaml.safe_load(text)


def _decoded(value: Any, where: str, source: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_decoded(each, f"{where}[{i}]", source) for i, each in enumerate(value))
    if not isinstance(value, Mapping):
        return value
    if not (tag := next((tag for tag in _FORMS if tag in value), None)):
        if value and all(isinstance(each, Mapping) and "role" in each for each in value.values()):
            raise ValueError(f"{where}: write a dict as {{items: [[key, value], ...]}}.")
        tag = _known(next((key for key in value if key != "args"), None), _FORMS, "key", where)
    for key in value:
        _known(key, (tag, *_FORMS[tag]), "key", where)
    if known := {"transform": _TRANSFORMS, "role": _ROLES}.get(tag):
        kind = known[_known(value[tag], known, tag, where)]
        return _built(kind, value.get("args") or {}, where, source)
    if tag == "items":
        return dict(_decoded(value["items"], where, source))
    if tag == "dtype":
        dtype = _DTYPES[_known(value["dtype"], _DTYPES, "dtype", where)]
        return torch.tensor(value["tensor"], dtype=dtype) if "tensor" in value else dtype
    if tag == "type":
        return _TYPES[_known(value["type"], _TYPES, "type", where)]
    if source is None:
        raise ValueError(f"{where} was a dataset. Call ta.from_config(data, source=dataset).")
    return source


def _built(kind: Any, arguments: Any, where: str, source: Any) -> Any:
    if not isinstance(arguments, Mapping):
        raise ValueError(f"{where}: 'args' has to map names to values, not {arguments!r}.")
    for name in () if kind is transforms.Views else arguments:
        _known(name, inspect.signature(kind).parameters, f"argument of {kind.__name__}", where)
    values = {name: _decoded(each, f"{where}.{name}", source) for name, each in arguments.items()}
    try:
        return kind(**values)
    except (TypeError, ValueError) as error:
        error.add_note(f"At {where} of the config.")
        raise


def _known(name: Any, names: Iterable[str], what: str, where: str) -> str:
    names = list(names)
    if name in names:
        return name
    nearest = difflib.get_close_matches(str(name), names, 1, 0)
    hint = f" The nearest is {nearest[0]!r}." if nearest else ""
    raise ValueError(f"{where}: {name!r} is not a known {what}.{hint}")
