"""A GPU for torch's accelerator interface, which computes on the CPU and is as strict as Apple's.

It refuses float64, uneven adaptive pooling, NumPy, and tensors of two devices in one operation.
torch cannot unregister a device, so use it in a process of its own.
"""

from operator import mod

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

aten = torch.ops.aten
MAY_MIX = {aten.copy_, aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


_setup_privateuseone_for_python_backend("sim", Backend())
GPU = torch.device("sim:0")


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        if inner.dtype in (torch.float64, torch.complex128):
            raise TypeError("this GPU has no float64")
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        outer = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=GPU, **layout)
        outer.inner = inner
        return outer

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return Simulation().__torch_dispatch__(operator, types, args, kwargs)

    def tolist(self):
        return self.inner.tolist()


class Simulation(TorchDispatchMode):
    """The GPU works inside this context. `fault` gets each of its operators' results, and may spoil it."""

    def __init__(self, fault=lambda operator, result: result):
        super().__init__()
        self.fault = fault

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), operator.overloadpacket
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        here = [tensor for tensor in tensors if isinstance(tensor, OnGpu)]
        if here and name not in MAY_MIX and any(t.dim() and not isinstance(t, OnGpu) for t in tensors):
            raise RuntimeError(f"{operator} got tensors on two devices")
        if here and "adaptive" in name.__name__ and any(map(mod, args[0].shape[-2:], args[1], strict=False)):
            raise RuntimeError("input sizes must be divisible by output sizes")
        stays = bool(here)
        if kwargs.get("device"):
            stays, kwargs["device"] = kwargs["device"].type == GPU.type, torch.device("cpu")
        inner_args, kwargs = tree_map_only(OnGpu, lambda tensor: tensor.inner, (args, kwargs))
        result = operator(*inner_args, **kwargs)
        if not stays:
            return result
        if name.__name__.endswith("_"):  # in place
            return args[0]
        result = self.fault(name, result)
        return tree_map_only(torch.Tensor, lambda tensor: OnGpu(tensor.resolve_conj().resolve_neg()), result)
