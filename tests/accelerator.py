"""A stand-in for a GPU. It computes on the CPU, and refuses what CUDA or MPS would: mixed devices, NumPy and float64.

A backend cannot be taken out of torch again, so only a process of its own may import this.
"""

from collections import Counter
from functools import partial

import torch
from torch.utils import _pytree, backend_registration

NAME = "standin"
aten, calls = torch.ops.aten, Counter()
COPIES = aten.copy_.default, aten._to_copy.default
INDEXING = aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default


class Runtime(backend_registration._DummyBackendModule):
    """What the zoo asks of `torch.cuda` or `torch.mps`."""

    def manual_seed(self, seed):
        """Its random numbers are the CPU's."""

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def empty_cache(self):
        pass

    def current_allocated_memory(self):
        return 2**20

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


backend_registration._setup_privateuseone_for_python_backend(NAME, Runtime())
DEVICE = torch.device(NAME, 0)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        if held.dtype == torch.float64:
            raise TypeError("The accelerator has no float64.")
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        self = cls._make_wrapper_subclass(cls, held.shape, **layout, dtype=held.dtype, device=DEVICE)
        self.held = held
        return self

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __deepcopy__(self, memo):
        copy = OnDevice(self.held.clone())
        return memo.setdefault(id(self), torch.nn.Parameter(copy, self.requires_grad) if is_parameter(self) else copy)

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)

    def untyped_storage(self):
        return self.held.untyped_storage()

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args, options=None):
        calls[operation] += 1
        if operation in FUSED:
            return FUSED[operation](*args)
        options = dict(options or {})
        given = [one for one in _pytree.tree_leaves((args, options)) if isinstance(one, torch.Tensor)]
        on_cpu = [one for one in given if not isinstance(one, cls) and one.ndim]
        is_cpu_index = (
            operation in INDEXING and isinstance(args[0], cls) and not any(x.is_floating_point() for x in on_cpu)
        )
        if on_cpu and operation not in COPIES and not is_cpu_index:
            raise RuntimeError(f"{operation} got tensors on the accelerator and on the CPU.")
        leaves = torch.device(options.pop("device", None) or DEVICE).type == "cpu"
        args, options = _pytree.tree_map_only(cls, lambda one: one.held, (args, options))
        result = operation(*args, **options)
        if torch.Tag.inplace_view in operation.tags:
            with torch.utils._mode_utils.no_dispatch():
                given[0].as_strided_(result.shape, result.stride(), result.storage_offset())
        if operation._schema.is_mutable and isinstance(result, torch.Tensor):
            return next(one for one in given if getattr(one, "held", one) is result)
        return result if leaves else _pytree.tree_map_only(torch.Tensor, cls, result)


def is_parameter(tensor):
    return isinstance(tensor, torch.nn.Parameter)


def _lstm_cell(inputs, hidden, cell, input_bias, hidden_bias):
    """Its third result is what the backward pass needs."""
    admit, forget, candidate, emit = (inputs + hidden + input_bias + hidden_bias).chunk(4, dim=1)
    gates = admit.sigmoid(), forget.sigmoid(), candidate.tanh(), emit.sigmoid()
    cell = gates[1] * cell + gates[0] * gates[2]
    return gates[3] * cell.tanh(), cell, torch.cat(gates, dim=1)


def _lstm_cell_backward(of_output, of_cell, before, after, gates, has_bias):
    (admit, forget, candidate, emit), squashed = gates.chunk(4, dim=1), after.tanh()
    of_cell = of_output * emit * (1 - squashed**2) + (0 if of_cell is None else of_cell)
    of_gates = [
        of_cell * candidate * admit * (1 - admit),
        of_cell * before * forget * (1 - forget),
        of_cell * admit * (1 - candidate**2),
        of_output * squashed * emit * (1 - emit),
    ]
    return (joined := torch.cat(of_gates, dim=1)), of_cell * forget, joined.sum(dim=0)


# torch takes these for granted on an accelerator, and has none for the CPU.
FUSED = {
    aten._thnn_fused_lstm_cell.default: _lstm_cell,
    aten._thnn_fused_lstm_cell_backward_impl.default: _lstm_cell_backward,
}


def _made(factory, *args, **options):
    return OnDevice(factory(*args, **options | {"device": "cpu"}))


def _copied(source, target, non_blocking=False):
    getattr(target, "held", target).copy_(getattr(source, "held", source))
    return target


library = torch.library.Library("aten", "IMPL")
library.impl("_copy_from", _copied, "PrivateUse1")
for factory in (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.arange.default,
    aten.arange.start,
    aten.arange.start_step,
):
    library.impl(factory, partial(_made, factory), "PrivateUse1")
