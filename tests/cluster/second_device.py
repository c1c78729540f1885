"""An imitation GPU. Tensors stay in the CPU's memory, but those "on" it are refused what CUDA would refuse."""

import torch
from pytorch_lightning.accelerators import CPUAccelerator
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("xpu", 0)
_FOLLOW_THE_FIRST = {"copy_", "expand_as", "view_as", "reshape_as", "new_tensor"}
_UNCHECKED = {"__set__", "_has_compatible_shallow_copy_type", "_parse_to", "device", "backward"}


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


def is_there(tensor):
    return getattr(torch.func.debug_unwrap(tensor).untyped_storage(), "is_there", False)


def tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


class SecondDevice(TorchFunctionMode):
    """With `like_mps` it also lacks float64 and `ndtri`."""

    def __init__(self, like_mps=False):
        super().__init__()
        self.like_mps, self.calls = like_mps, 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__" and function.__self__.__name__ in ("device", "is_cpu") and is_there(args[0]):
            return DEVICE if function.__self__.__name__ == "device" else False
        if name == "_parse_to" and any(map(is_there, tensors(args))):
            return DEVICE, *function(*args, **kwargs)[1:]
        if name in _UNCHECKED:
            return function(*args, **kwargs)
        if name in ("to", "cpu"):
            return self._moved(name, *args, **kwargs)
        there = any(map(is_there, tensors((args, kwargs))))
        if name in _FOLLOW_THE_FIRST:
            there = is_there(args[0])
        elif there:
            self._check(name, args, kwargs)
        if kwargs.get("device") is not None:
            there, kwargs["device"] = torch.device(kwargs["device"]).type == DEVICE.type, "cpu"
            if name == "as_tensor":
                return self._placed(function(*args, **kwargs).clone(), there)
        if there and kwargs.get("generator"):
            raise RuntimeError(f"{name} got a generator on the CPU")
        return self._placed(function(*args, **kwargs), there)

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        like = next(iter(tensors(args)), None)
        device, dtype = torch._C._nn._parse_to(*args, **kwargs)[:2] if name == "to" else (tensor.device, None)
        there = (
            is_there(like) if like is not None else device.type == DEVICE.type if device else is_there(tensor)
        )
        return self._placed(tensor.to(dtype or tensor.dtype, copy=copy or there != is_there(tensor)), there)

    def _check(self, name, args, kwargs):
        if name in ("numpy", "__array__") or (self.like_mps and "ndtri" in name):
            raise TypeError(f"{name} of a tensor on the second device")
        if name in ("gru", "lstm", "rnn_tanh") and torch.is_grad_enabled() and not args[6]:
            raise RuntimeError("cuDNN has no backward pass for a recurrent layer in eval mode")
        operands = tensors((args, kwargs))
        if name in ("__getitem__", "__setitem__") and is_there(args[0]):  # indices may lie on the CPU
            operands = tensors(args[2:]) if tensors(args[1]) else []
        elif name == "__setitem__" and not tensors(args[1]):  # a copy into a slice
            operands = []
        if any(operand.ndim and not is_there(operand) for operand in operands):
            raise RuntimeError(f"{name} got tensors on two devices")

    def _placed(self, result, there):
        self.calls += there
        for tensor in tensors(result) if there else ():
            if self.like_mps and tensor.dtype == torch.float64:
                raise TypeError("MPS has no float64")
            torch.func.debug_unwrap(tensor).untyped_storage().is_there = True
        return result
