"""The processes that train together under torchrun; without it, a single one."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from dlshogi_py.network.resnet import PolicyValueNetwork
from dlshogi_py.util.errors import UserError

Result = TypeVar("Result")
_PATIENCE = timedelta(hours=2)  # the others wait while a rank unpacks data or saves


class Ranks:
    rank, size = 0, 1

    def wrap(self, network: PolicyValueNetwork) -> nn.Module:
        """The module to call, so that gradients are averaged over the ranks."""
        return network

    @contextmanager
    def holding_gradients(self, module: Any, hold: bool) -> Iterator[None]:
        """While `hold`, gradients gather on each rank without being sent."""
        yield

    def mean(self, tensor: Tensor) -> Tensor:
        return tensor

    def lead(self, work: Callable[[], Result]) -> Result:
        """Only the first rank does `work`, and all get its result or its error."""
        return work()

    def whole(self, tensor: Tensor) -> Tensor:
        """A copy on the CPU, gathered from its shards. Every rank must ask."""
        return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)

    def like(self, whole: Tensor, parameter: Tensor) -> Tensor:
        """The reverse: this rank's part of `whole`, placed as `parameter` is.

        That includes its order in memory, which a fused optimiser needs to be the same.
        """
        return torch.empty_like(parameter, dtype=whole.dtype).copy_(whole)


class MeshRanks(Ranks):
    """Each group of `shard` neighbouring ranks holds one replica between them."""

    def __init__(self, device: torch.device, shard: int) -> None:
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()
        self._sharded = shard > 1
        self._mesh = distributed.device_mesh.init_device_mesh(
            device.type, (self.size // shard, shard), mesh_dim_names=("replicate", "shard")
        )

    def wrap(self, network: PolicyValueNetwork) -> nn.Module:
        if not self._sharded:
            # For a 1x1 convolution the two strides that it compares mean the same.
            warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
            # Its replacement is missing from torch 2.9.
            warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
            group = self._mesh.get_group("replicate")
            return nn.parallel.DistributedDataParallel(
                network, process_group=group, broadcast_buffers=False
            )
        from torch.distributed.fsdp import fully_shard

        for module in (*network.blocks, network):
            fully_shard(module, mesh=self._mesh)
        return network

    @contextmanager
    def holding_gradients(self, module: Any, hold: bool) -> Iterator[None]:
        if hold and not self._sharded:  # shards are sent at once, which is what saves the memory
            with module.no_sync():
                yield
        else:
            yield

    def mean(self, tensor: Tensor) -> Tensor:
        distributed.all_reduce(tensor)
        return tensor / self.size

    def lead(self, work: Callable[[], Result]) -> Result:
        outcome: list[Any] = [None, None]
        if self.rank == 0:
            try:
                outcome[0] = work()
            except UserError as error:
                outcome[1] = str(error)
        distributed.broadcast_object_list(outcome)
        if outcome[1] is not None:
            raise UserError(outcome[1])
        result: Result = outcome[0]
        return result

    def whole(self, tensor: Tensor) -> Tensor:
        from torch.distributed.tensor import DTensor

        return super().whole(tensor.full_tensor() if isinstance(tensor, DTensor) else tensor)

    def like(self, whole: Tensor, parameter: Tensor) -> Tensor:
        from torch.distributed.tensor import DTensor, distribute_tensor

        if not isinstance(parameter, DTensor):
            return super().like(whole, parameter)
        placed = whole.contiguous().to(parameter.device, copy=True)
        return distribute_tensor(placed, self._mesh, parameter.placements, src_data_rank=None)


@contextmanager
def join_ranks(device: torch.device, shard: int) -> Iterator[Ranks]:
    size = int(os.environ.get("WORLD_SIZE", "1")) if "RANK" in os.environ else 1
    if size % shard:
        raise UserError(f"shard must divide the number of torchrun's ranks, which is {size}")
    if size == 1:
        yield Ranks()
        return
    if device.type not in ("cpu", "cuda"):
        raise UserError(f"{device.type} trains from one process; start it without torchrun")
    ours = not distributed.is_initialized()
    if ours:
        distributed.init_process_group(
            "nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE
        )
    try:
        yield MeshRanks(device, shard)
    finally:
        if ours:
            distributed.destroy_process_group()
