"""The TensorDict whose leaves keep their types and roles."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

from tensordict import LazyStackedTensorDict, NonTensorData, TensorDict, TensorDictBase, unravel_key
from tensordict.utils import LinkedList
from torch import Tensor

from tdaug import roles as role_types
from tdaug.containers import upstream
from tdaug.containers.container import Container
from tdaug.containers.leaves import (
    converted,
    gathered,
    is_leaf_type,
    is_typed_list,
    plain,
    retype,
    unwrapped,
    wrapped,
)
from tdaug.containers.replacing import (
    check_coordinates_at,
    check_fits,
    check_rows,
    is_alias,
    role_holds,
)
from tdaug.containers.upstream import dim_names, entries, inner, new_node
from tdaug.errors import RoleError
from tdaug.keys import Key, parts
from tdaug.roles import Role

NO_ROLES: Mapping[Any, Role] = MappingProxyType({})


class Sample(Container, upstream.HookedNode):  # type: ignore[misc]
    """A ``TensorDict`` that keeps its leaves' types and roles, and stacks to a ``Batch``.

    It takes ``TensorDict``'s arguments, and ``roles`` for the leaves whose type and name do not
    say what they are. The source may be another TensorDict, whose tensors are then shared.
    """

    # Each node holds the roles of its own leaves, so they follow it wherever it is nested.
    # Samples share these mappings: replace one, never change it.
    _roles: Mapping[Any, Role] = NO_ROLES

    def __init__(
        self,
        source: Any = None,
        batch_size: Any = None,
        device: Any = None,
        names: Any = None,
        non_blocking: bool | None = None,
        lock: bool = False,
        *,
        roles: Mapping[Key, Role] | None = None,
        **leaves: Any,
    ) -> None:
        if source is not None and leaves:
            raise ValueError("Give a Sample its leaves as a dict or as keywords, not both.")
        source = leaves if source is None else source
        if isinstance(source, LazyStackedTensorDict):
            raise TypeError("A lazy stack holds several samples: use ta.collate(stack).")
        if not isinstance(source, Mapping):
            raise TypeError(f"A Sample is made from a dict or a TensorDict, not {type(source)}.")
        carried = source._roles if isinstance(source, Sample) else NO_ROLES
        if isinstance(source, TensorDictBase):
            if batch_size is None:
                batch_size, names = source.batch_size, names or named(source)
            device = source.device if device is None else device
            values = entries(copied(source))
        else:
            values = {key: _prepared(value, batch_size) for key, value in source.items()}
        super().__init__(values, batch_size, device, names, non_blocking)  # type: ignore[arg-type]
        own = entries(self)
        for name, value in own.items():
            if type(value) is TensorDict:
                own[name] = copied(value)
            elif isinstance(value, Tensor) and value is not values.get(name, value):
                own[name] = _with_type_of(value, values[name])  # it moved to the device
        if carried:
            self._roles = carried
        for key, role in role_types.checked(roles).items() if roles else ():
            self._declare(key, role)
        if lock:
            self.lock_()

    @property
    def roles(self) -> Mapping[Key, Role]:
        """The roles that travel with this sample, by key. Read-only."""
        return MappingProxyType(carried_roles(self))

    def _declare(self, key: Key, role: Role) -> None:
        *path, name = parts(key) or ("",)
        node: Any = self
        for step in path:
            parent, node = node, entries(node).get(step)
            if not isinstance(node, TensorDict):
                break
            if not isinstance(node, Sample):
                node = entries(parent)[step] = copied(node)
        held = entries(node) if isinstance(node, Sample) else {}
        if name not in held or isinstance(held[name], TensorDict):
            raise RoleError(f"roles names {key!r}, which is not a leaf of this sample.")
        node._roles = {**node._roles, name: role}

    def _admit(self, name: str, value: Any, inplace: bool) -> Any:
        old = entries(self).get(name)
        if not isinstance(value, Tensor):
            value = _with_typed_lists(value, self.batch_size)
        if inplace:
            if not (isinstance(value, Tensor) and isinstance(old, Tensor)) or value is old:
                return value
            if is_leaf_type(type(old)) or is_leaf_type(type(value)) or name in self._roles:
                check_fits(name, old.shape, value)
            if isinstance(value, type(old)) and is_leaf_type(type(old)):
                old.__dict__.update(value.__dict__)
            return plain(value)  # two kinds of tv_tensor refuse to meet in one call
        if type(value) is Tensor and is_leaf_type(type(old)) and is_alias(value, old):
            value = retype(value, old)  # type: ignore[arg-type]
        if name in self._roles and (
            old is None
            or not role_holds(self._roles[name], type(old), getattr(old, "format", None), value)
        ):
            self._roles = {key: role for key, role in self._roles.items() if key != name}
        return value

    def _admit_at(self, name: str, value: Any, index: Any) -> None:
        if isinstance(value, Tensor) and isinstance(old := entries(self).get(name), Tensor):
            check_coordinates_at(name, old, value, index)

    def get(self, key: Any, *args: Any, **form: Any) -> Any:
        """As ``TensorDict.get``. The rows that ``as_list=True`` gives keep the leaf's type."""
        value = super().get(key, *args, **form)
        if form and type(value) is list and isinstance(leaf := super().get(key), Tensor):
            return [retype(row, leaf) for row in value]
        return value

    def update(self, source: Any = None, *args: Any, **kwargs: Any) -> Self:  # type: ignore[override]
        """As ``TensorDict.update``. A leaf that comes from a Sample brings its role."""
        source = kwargs.pop("input_dict_or_td", source)
        super().update(_with_typed_lists(source, self.batch_size), *args, **kwargs)
        if isinstance(source, TensorDict):
            only = kwargs.get("keys_to_update")
            wanted = None if only is None else [parts(unravel_key(key)) for key in only]
            for key, role in carried_roles(source).items():
                if wanted is None or any(parts(key)[: len(path)] == path for path in wanted):
                    self._declare(key, role)
        return self

    def __getitem__(self, index: Any) -> Any:
        value: Any = super().__getitem__(index)
        return gathered(value) if type(value) is LinkedList else value

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(value, TensorDict | dict) and not is_key(index):
            check_rows(self[index], value)
        super().__setitem__(index, value)

    def rename_key_(self, old_key: Any, new_key: Any, safe: bool = False) -> Self:
        role = self.roles.get(unravel_key(old_key))
        super().rename_key_(old_key, new_key, safe=safe)
        if role is not None:
            self._declare(unravel_key(new_key), role)
        return self

    def flatten_keys(self, separator: str = ".", *args: Any, **kwargs: Any) -> Self:
        roles = carried_roles(self)
        result = super().flatten_keys(separator, *args, **kwargs)
        result._roles = {separator.join(parts(key)): role for key, role in roles.items()}
        return result

    def unflatten_keys(self, separator: str = ".", inplace: bool = False) -> Self:
        roles = carried_roles(self)
        result = super().unflatten_keys(separator, inplace=inplace)
        for key, role in roles.items():
            first, *rest = parts(key)
            result._declare((*first.split(separator), *rest), role)
        return result

    def masked_select(self, mask: Tensor, *, inplace: bool = False) -> Any:
        return super().masked_select(mask, inplace=True) if inplace else self[mask]

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_function__(func, types, args, kwargs)
        return inherit(args[0], result) if args and isinstance(args[0], Sample) else result


def is_key(index: Any) -> bool:
    """Whether ``index`` names an entry, and does not select along batch dims."""
    if isinstance(index, tuple):
        return bool(index) and all(map(is_key, index))
    return isinstance(index, str)


def named(td: TensorDictBase) -> list[str | None] | None:
    """The names of the batch dims, or None if no dim has one."""
    return td.names if td.batch_dims and any(td.names) else None


def carried_roles(node: TensorDict) -> dict[Key, Role]:
    own = node._roles if isinstance(node, Sample) else NO_ROLES
    found: dict[Key, Role] = {}
    for name, value in entries(node).items():
        if name in own:
            found[name] = own[name]
        elif type(value) is Sample or type(value) is TensorDict:
            for key, role in carried_roles(value).items():
                found[(name, *parts(key))] = role
    return found


def copied(td: TensorDictBase) -> Sample:
    """A dense TensorDict as a new, unlocked Sample with the same tensors."""
    dense = isinstance(td, TensorDict)
    values = dict(entries(td) if dense else td.items())  # type: ignore[arg-type]
    size, device = td.batch_size, td.device
    for name, value in values.items():
        if isinstance(value, Tensor):
            continue
        if type(value) is Sample or type(value) is TensorDict:
            values[name] = copied(value)
        elif (content := unwrapped(value)) is not value:
            values[name] = wrapped(content, size, device)
        elif isinstance(value, TensorDictBase):
            values[name] = copied(value) if isinstance(value, TensorDict) else value.copy()
    names = dim_names(td) if dense else named(td)  # type: ignore[arg-type]
    sample = new_node(Sample, values, size, names, device)
    if isinstance(td, Sample):
        sample._roles = td._roles
    return sample


def _prepared(value: Any, batch_size: Any) -> Any:
    if isinstance(value, Tensor | str):
        return value
    if isinstance(value, TensorDict):
        return copied(value)
    if isinstance(value, dict):
        return {name: _prepared(child, batch_size) for name, child in value.items()}
    if isinstance(value, list | tuple):
        return _with_typed_lists(value, batch_size)
    return converted(value)


def _with_typed_lists(value: Any, batch_size: Any) -> Any:
    """``value`` with its lists of tv_tensors in a form that tensordict leaves as it is."""
    if type(value) is dict:
        return {name: _with_typed_lists(child, batch_size) for name, child in value.items()}
    if not is_typed_list(value) or isinstance(value := converted(value), Tensor):
        return value
    return wrapped(value, TensorDict(batch_size=batch_size).batch_size)


def _with_type_of(value: Tensor, like: Any) -> Tensor:
    if not is_leaf_type(type(like)):
        return value
    if type(value) is type(like):  # clone() and to() keep the type, but not a user's attributes
        for field, setting in like.__dict__.items():
            value.__dict__.setdefault(field, setting)
        return value
    return retype(value, like) if type(value) is Tensor else value


def inherit(source: TensorDict, result: Any) -> Any:
    """Give what was derived from ``source`` its roles and leaf types."""
    if isinstance(result, tuple | list):
        for part in result:
            inherit(source, part)
    if result is source or not isinstance(result, TensorDict):
        return result
    old, new = entries(source), entries(result)
    if isinstance(source, Sample) and source._roles and isinstance(result, Sample):
        result._roles = {**source._roles, **result._roles} if result._roles else source._roles
    before, after = source.batch_dims, result.batch_dims
    for name, value in new.items():
        like = old.get(name)
        if value is like or like is None:
            continue
        if not isinstance(value, Tensor):
            if isinstance(like, TensorDict):
                inherit(like, value)
            elif type(like) is not NonTensorData and isinstance(held := inner(like), TensorDict):
                inherit(held, inner(value))
        elif is_leaf_type(type(like)) and value.shape[after:] == like.shape[before:]:
            new[name] = _with_type_of(value, like)
    return result


upstream.after(
    Sample,
    (
        *upstream.DERIVING,
        *("chunk", "contiguous", "expand", "gather", "permute"),
        *("repeat", "repeat_interleave", "reshape", "split", "squeeze"),
        *("to_tensordict", "transpose", "unsqueeze", "view", "where"),
    ),
    inherit,
)
