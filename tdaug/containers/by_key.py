"""The side of a Batch that is a mapping from keys. Nothing here fails on a ragged batch."""

from collections.abc import Callable, Iterator
from operator import methodcaller
from typing import Any

from tensordict import LazyStackedTensorDict, unravel_key
from torch import Tensor

from tdaug.containers import keyed
from tdaug.containers.columns import RaggedError
from tdaug.containers.container import Container
from tdaug.containers.leaves import plain, unwrapped
from tdaug.containers.replacing import check_layout
from tdaug.containers.tree import flatten, outline, walk
from tdaug.containers.upstream import NO_DEFAULT
from tdaug.keys import Key, canonical, parts


class ByKey(Container):
    def get(self: Any, key: Any, default: Any = None, *, as_list: bool = False, **form: Any) -> Any:
        """As ``batch[key]``. With ``as_list=True``, the samples' own leaves in a list."""
        joined = form.get("as_padded_tensor") or form.get("as_nested_tensor")
        try:
            value = keyed.read(self, parts(unravel_key(key)), as_list or bool(joined))
        except KeyError:
            if default is NO_DEFAULT:
                raise
            return default
        if not joined:
            return value
        tensors: Any = [plain(leaf) for leaf in value]
        return LazyStackedTensorDict.lazy_stack(tensors, **form)

    def set(self: Any, key: Any, item: Any, inplace: bool = False, **_: Any) -> Any:
        """Give each sample its part of ``item``: a tensor or TensorDict, a list, or a string."""
        keyed.write(self, parts(unravel_key(key)), item, inplace)
        return self

    def set_(self: Any, key: Any, item: Any, **_: Any) -> Any:
        """As ``set``, but copies into the leaves that are there."""
        return self.update_({unravel_key(key): item})

    def update(self: Any, source: Any = None, clone: bool = False, **options: Any) -> Any:
        """Update each sample from its part of a TensorDict, or of a dict of values for ``set``."""
        from tdaug.containers.writing import paired

        source = options.pop("input_dict_or_td", source)
        if source is None:
            source, options = options, {}
        for sample, part in paired(self, source):
            sample.update(part, clone, **options)
        return self

    def set_at_(self: Any, key: Any, value: Any, index: Any, **options: Any) -> Any:
        self._check_layouts({unravel_key(key): value}, index)
        return super().set_at_(key, value, index, **options)  # type: ignore[misc]

    def update_at_(self: Any, input_dict_or_td: Any, idx: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(input_dict_or_td, LazyStackedTensorDict):
            self._check_layouts(flatten(input_dict_or_td)[0], idx)
        return super().update_at_(input_dict_or_td, idx, *args, **options)  # type: ignore[misc]

    def _check_layouts(self: Any, leaves: dict[Key, Any], index: Any) -> None:
        """The samples cannot check these themselves: tensordict deals them out without types."""
        rows = index[: self.batch_dims] if isinstance(index, tuple) else index
        for key, new in leaves.items():
            if hasattr(new, "canvas_size"):
                samples = self._samples()
                for i in self._places()["at"][rows].flatten().tolist():
                    check_layout(key, samples[i].get(key, new), new)

    def pop(self: Any, key: Any, default: Any = NO_DEFAULT) -> Any:
        try:
            value = self._entry(parts(unravel_key(key)))
        except KeyError:
            if default is NO_DEFAULT:
                raise
            return default
        self.del_(key)
        return value

    def _entry(self: Any, path: tuple[str, ...]) -> Any:
        try:
            return keyed.read(self, path)
        except RaggedError:
            return keyed.read(self, path, as_list=True)

    def items(
        self: Any,
        include_nested: bool = False,
        leaves_only: bool = False,
        is_leaf: Callable[[type], bool] | None = None,
        *,
        sort: bool = False,
    ) -> Iterator[tuple[Key, Any]]:
        """Each key that all samples have, with ``batch[key]``, or a list if sizes differ."""
        if is_leaf is not None:  # tensordict's own bookkeeping
            yield from LazyStackedTensorDict.items(
                self, include_nested, leaves_only, is_leaf, sort=sort
            )
            return
        for path, is_node in keyed.shared_paths(self, include_nested, sort):
            if not (leaves_only and is_node):
                yield canonical(path), self._entry(path)

    def values(self: Any, *args: Any, **options: Any) -> Iterator[Any]:
        return (value for _, value in self.items(*args, **options))

    def to_dict(self: Any, *, convert_tensors: Any = False, **options: Any) -> dict[str, Any]:
        """Nested dicts of what ``items`` gives. Where only some samples have a key, the others
        have None in its list."""
        samples = self._samples()
        result = {}
        for name in dict.fromkeys(name for sample in samples for name in sample.keys()):  # noqa: SIM118
            try:
                result[name] = _as_python(self._entry((name,)), convert_tensors)
            except KeyError:
                values = (unwrapped(sample.get(name, None)) for sample in samples)
                result[name] = _as_python(keyed.nested(self, values), convert_tensors)
        return result

    def contiguous(self: Any, **_: Any) -> Any:
        """One dense Sample with these batch dims. Every leaf must have one size."""
        return keyed.dense(self)

    to_tensordict = densify = contiguous

    def __repr__(self: Any) -> str:
        samples = self._samples()
        found: dict[Key, list[Any]] = {}
        for sample in samples:
            for key, leaf in outline(sample)[0].items():
                found.setdefault(key, []).append(leaf)
        lines = [
            f"    {key!r}: {_summary(leaves)}"
            + ("" if len(leaves) == len(samples) else f" in {len(leaves)} of {len(samples)}")
            for key, leaves in found.items()
        ]
        names = f", names={self.names}" if any(self.names) else ""
        fields = "\n" + ",\n".join(lines) if lines else ""
        return f"Batch(batch_size={list(self.batch_size)}{names}, each={{{fields}}})"


def _as_python(value: Any, convert: Any) -> Any:
    if isinstance(value, list):
        return [_as_python(part, convert) for part in value]
    if isinstance(value, Container):
        return value.to_dict(convert_tensors=convert)  # type: ignore[attr-defined]
    if convert and isinstance(value, Tensor):
        return value.numpy() if convert == "numpy" else value.tolist()
    return value


def _summary(leaves: list[Any]) -> str:
    kinds = " | ".join(dict.fromkeys(type(leaf).__name__ for leaf in leaves))
    if not all(isinstance(leaf, Tensor) and leaf.ndim == leaves[0].ndim for leaf in leaves):
        return kinds
    ranges = [(min(n), max(n)) for n in zip(*(leaf.shape for leaf in leaves), strict=True)]
    sizes = ", ".join(str(low) if low == high else f"{low}..{high}" for low, high in ranges)
    dtypes = " | ".join(dict.fromkeys(str(leaf.dtype).removeprefix("torch.") for leaf in leaves))
    return f"{kinds}[{sizes}] {dtypes}"


_CHOOSING = ("select", "exclude")


def _for_each_sample(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **options: Any) -> Any:
        call, samples = methodcaller(name, *args, **options), self._samples()
        inplace = name.endswith("_") or options.get("inplace")
        copies = name == "clone" and options.get("recurse", args[0] if args else True)
        if samples and not (inplace or copies):
            keyed.stack_shared(self, call(samples[0]) if name in _CHOOSING else samples[0])
        owned = [leaf for one in samples[:1] for path, leaf in walk(one) if path in self._owned]
        results = [call(sample) for sample in samples]
        batch = self if inplace else self._with(iter(results))
        batch._borrowed = self._borrowed
        batch._owned = (
            self._owned
            | {  # a key may have got another name
                path
                for one in results[:1]
                for path, leaf in walk(one)
                if any(leaf is old for old in owned)
            }
        )
        return batch

    method.__name__, method.__doc__ = name, getattr(LazyStackedTensorDict, name).__doc__
    return method


for _name in (
    *("clone", "detach", "exclude", "flatten_keys", "rename_key_", "select", "unflatten_keys"),
):
    setattr(ByKey, _name, _for_each_sample(_name))
