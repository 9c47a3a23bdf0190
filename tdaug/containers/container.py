"""What a Sample and a Batch have in common.

The modules that do the work need both classes, so they are imported where they are used.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch

from tdaug.containers import upstream
from tdaug.keys import Key
from tdaug.roles import Role


class Container:
    """Stacking, moving, in-place updates and pickling."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.stack:
            return cls.stack(*args, **kwargs or {})
        if func in (torch.cat, torch.concat, torch.concatenate):
            return cls.cat(*args, **kwargs or {})
        return super().__torch_function__(func, types, args, kwargs)  # type: ignore[misc]

    @classmethod
    def stack(cls, tensors: Sequence[Any], dim: int = 0, *, out: Any = None) -> Any:
        """``torch.stack``: always a Batch."""
        from tdaug.containers import joining

        return joining.stack(tensors, dim, out=out)

    @classmethod
    def cat(cls, tensors: Sequence[Any], dim: int = 0, *, out: Any = None) -> Any:
        """``torch.cat``: a Batch, unless all are dense Samples that agree on their leaves."""
        from tdaug.containers import joining

        return joining.cat(tensors, dim, out=out)

    def to(self, *args: Any, **options: Any) -> Any:
        """Move to a device, or cast.

        A dtype applies to images and to floating-point leaves. Integer masks and labels keep
        theirs, and no annotation is narrowed below float32.
        """
        from tdaug.containers import moving

        if not options.get("inplace"):
            options.pop("inplace", None)
        given = [*args, *(options.get(name) for name in ("device", "dtype", "non_blocking"))]
        usual = (str, int, torch.device, torch.dtype, torch.Tensor, type(None))
        if options.keys() - {"device", "dtype", "non_blocking"} or not all(
            isinstance(value, usual) for value in given
        ):
            if any(isinstance(value, torch.dtype) for value in given):
                raise ValueError(
                    "With these options, tensordict would cast masks and labels too. Cast in a "
                    "call of its own, and assign the result: sample = sample.to(dtype)."
                )
            return super().to(*args, **options)  # type: ignore[misc]
        device, dtype, non_blocking = None, None, False
        for value in given:
            if isinstance(value, bool):
                non_blocking = value
            elif isinstance(value, torch.dtype):
                dtype = value
            elif isinstance(value, torch.Tensor):
                device, dtype = value.device, value.dtype
            elif value is not None:
                device = torch.device(value)
        return moving.to(self, device, dtype, non_blocking)

    def pin_memory(self, num_threads: int | None = None, inplace: bool = False) -> Any:
        """A copy in pinned memory, in which ``batch[key]`` is a view."""
        from tdaug.containers import moving

        result = moving.pinned(self)
        return self.update(result) if inplace else result  # type: ignore[attr-defined]

    def share_memory_(self) -> Any:
        """Share the tensors with the processes that this container is sent to, and lock it."""
        from tdaug.containers import moving

        moving.share_(self)
        return self

    def consolidate(self, filename: Any = None, **options: Any) -> Any:
        """A copy whose tensors are views of one buffer."""
        from tdaug.containers import moving

        if filename is not None:
            _refuse_memmap()
        if options.get("inplace"):
            raise ValueError("consolidate() returns a copy here: assign its result.")
        result = moving.consolidated(self)
        return result.share_memory_() if options.get("share_memory") else result

    def update_(
        self,
        source: Any = None,
        clone: bool = False,
        *,
        non_blocking: bool = False,
        keys_to_update: Sequence[Key] | None = None,
        **leaves: Any,
    ) -> Any:
        """Copy into the leaves that both sides have. Objects are never broadcast."""
        from tdaug.containers import writing

        source = leaves.pop("input_dict_or_td", source)
        writing.update_(self, leaves if source is None else source, keys_to_update)
        return self

    def split_keys(self, *key_sets: Any, **options: Any) -> Any:
        """As ``td.split_keys``. Each leaf takes its role along, under a new name too."""
        roles = [sample.roles for sample in self._samples()]
        results = super().split_keys(*key_sets, **options)  # type: ignore[misc]
        for result, keys in zip(results, key_sets, strict=False):
            _hand_over(roles, result, keys if isinstance(keys, dict) else {})
        return results

    def separates(self, *keys: Any, **options: Any) -> Any:
        """As ``td.separates``. Each leaf takes its role along."""
        roles = [sample.roles for sample in self._samples()]
        result = super().separates(*keys, **options)  # type: ignore[misc]
        _hand_over(roles, result, {})
        return result

    def _samples(self) -> list[Any]:
        """The Samples that hold the leaves."""
        return [self]

    def __copy__(self) -> Any:
        return self.copy()  # type: ignore[attr-defined]

    __deepcopy__: Any = None  # so that deepcopy uses __reduce_ex__, and copies Python values too

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        from tdaug.containers import transport

        return transport.reduce(self)


def _hand_over(roles: list[Mapping[Key, Role]], result: Container, names: dict[Key, Key]) -> None:
    for own, sample in zip(roles, result._samples(), strict=True):
        moved = {new: own[old] for old, new in names.items() if old in own} if names else own
        for key, role in moved.items():
            if sample.get(key, None) is not None:
                sample._declare(key, role)


def _refuse_memmap(*_: Any, **__: Any) -> NoReturn:
    raise TypeError(
        "tensordict's memory maps lose leaf types and roles. Use ta.save and ta.load, or "
        "torch.save. For bare tensors, use TensorDict(sample.to_dict())."
    )


def _cast(name: str, dtype: torch.dtype) -> Callable[..., Any]:
    def method(self: Any, **options: Any) -> Any:
        return self.to(dtype, **options)

    method.__name__, method.__doc__ = name, f"``to({dtype})``."
    return method


setattr(Container, upstream.MEMMAP, _refuse_memmap)
for _name in ("bfloat16", "double", "float", "float16", "float32", "float64", "half"):
    setattr(Container, _name, _cast(_name, getattr(torch, _name)))
