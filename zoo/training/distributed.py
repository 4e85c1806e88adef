"""The processes that `torchrun` or `accelerate launch` started."""

import atexit
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from zoo.errors import ZooError
from zoo.models.device import pick_device
from zoo.training.process_group import ProcessGroup, Value

# The others wait while the first process audits, or fits a frozen grid. The launcher notices one that dies.
TIMEOUT = timedelta(days=30)


class _RemoteError(ZooError):
    """Another process's failure, which all have been told of."""


@dataclass(eq=False)
class Distributed(ProcessGroup):
    group: Any = None  # It carries what is not on a CUDA device.

    def _exchange(self, value: Any) -> list[Any]:
        values = [value] * self.size
        distributed.all_gather_object(values, value, self.group)
        return values

    def gather(self, value: Value) -> list[Value]:
        values = self._exchange(value)
        for one in values:
            if isinstance(one, _RemoteError):
                raise one
        return values

    def broadcast(self, value: Value) -> Value:
        holder = [value]
        self.gather(None)
        distributed.broadcast_object_list(holder, 0, self.group)
        return holder[0]

    @contextmanager
    def together(self) -> Iterator[None]:
        """An error in one process answers the others' next `gather`, so that none waits for ever."""
        try:
            yield
            self.gather(None)
        except _RemoteError:
            raise
        except Exception as error:
            kind = "" if isinstance(error, ZooError) else f"{type(error).__name__}: "
            self._exchange(_RemoteError(f"In process {self.rank}: {kind}{error}"))
            raise

    def add_gradients(self, parameters: Iterable[Tensor]) -> None:
        """DistributedDataParallel needs the same backward passes everywhere.

        Here their number follows each process's clips and free memory, and may be none.
        """
        trained = [p for p in parameters if p.requires_grad]
        used = zip(*self.gather([p.grad is not None for p in trained]), strict=True)
        trained = [p for p, anywhere in zip(trained, used, strict=True) if any(anywhere)]
        flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in trained])
        flat = flat if flat.is_cuda else flat.cpu()
        self.gather(None)  # That copy may not have fitted in some process.
        distributed.all_reduce(flat, group=None if flat.is_cuda else self.group)
        for p, total in zip(trained, flat.split([p.numel() for p in trained]), strict=True):
            p.grad = (torch.empty_like(p) if p.grad is None else p.grad).copy_(total.view(p.shape))


@contextmanager
def join() -> Iterator[ProcessGroup]:
    from accelerate import PartialState

    if torch.cuda.is_available():  # Or every process would try CUDA on the first GPU, and keep some of its memory.
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    try:
        state = PartialState(cpu=pick_device() != "cuda")  # It also gives each process its own GPU.
    except NotImplementedError as advice:  # For cards that need NCCL set up another way.
        raise ZooError(str(advice)) from None
    atexit.register(state.destroy_process_group)
    own = Distributed(state.process_index, state.num_processes, distributed.new_group(timeout=TIMEOUT, backend="gloo"))
    try:
        yield own
    finally:
        distributed.destroy_process_group(own.group)
        own.group = None  # This ends its threads. One that frees a tensor while Python shuts down aborts the process.
