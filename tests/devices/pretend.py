"""Makes the meta device stand for a GPU: it gets real values, and its traffic is counted."""

from collections import Counter

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_WAITS = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)


class Counted(TorchDispatchMode):
    """Counts every call, on any device."""

    calls = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls += 1
        return func(*args, **kwargs or {})


class _Literals(TorchFunctionMode):
    """Torch throws away the data of ``torch.tensor(data, device="meta")`` before dispatch."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is torch.Tensor.new_tensor and args[0].is_meta:
            return torch.tensor(args[1], dtype=args[0].dtype).to("meta")
        if func is torch.tensor and str(kwargs.get("device")) == "meta":
            return func(*args, **{**kwargs, "device": "cpu"}).to("meta")
        return func(*args, **kwargs)


class PretendDevice(TorchDispatchMode):
    """``seen`` counts "up", "down", "wait" and "launch". A stray CPU tensor is an error."""

    def __init__(self):
        super().__init__()
        self.seen, self._shadows, self._literals = Counter(), {}, _Literals()

    def __enter__(self):
        self._literals.__enter__()
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._literals.__exit__(*error)

    def _real(self, tensor):
        if not tensor.is_meta:
            return tensor
        _, storage, start = self._shadows[tensor.untyped_storage()._cdata]
        offset = start // tensor.element_size() + tensor.storage_offset()
        real = torch.empty(0, dtype=tensor.dtype)
        return real.set_(storage, offset, tensor.size(), tensor.stride())

    def _pretended(self, real):
        tensor = torch.empty_strided(real.size(), real.stride(), dtype=real.dtype, device="meta")
        own, start = tensor.untyped_storage(), real.storage_offset() * real.element_size()
        self._shadows[own._cdata] = own, real.untyped_storage(), start
        return tensor

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
        there = any(tensor.is_meta for tensor in tensors)
        goes = kwargs["device"].type == "meta" if kwargs.get("device") else there
        if func.is_view or not (there or goes):
            return func(*args, **kwargs)
        if func is aten._to_copy.default and there != goes:
            self.seen["up" if goes else "down"] += 1
        else:
            assert not there or all(t.is_meta or not t.dim() for t in tensors), f"{func} on the CPU"
            plain_index = func is aten.index.Tensor and all(
                t.dtype != torch.bool for t in tensors[1:]
            )
            waits = any(tag in func.tags for tag in _WAITS) and not plain_index
            self.seen["wait" if waits else "launch"] += 1
        if kwargs.get("device"):
            kwargs["device"] = torch.device("cpu")
        real_args, real_kwargs = tree_map_only(torch.Tensor, self._real, (args, kwargs))
        out = func(*real_args, **real_kwargs)
        if func._schema.is_mutable:
            return kwargs.get("out", args[0])
        return tree_map_only(torch.Tensor, self._pretended, out) if goes else out
