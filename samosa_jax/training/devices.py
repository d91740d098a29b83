"""The devices that share each batch, and the defaults that suit them."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from samosa_jax.config import TrainConfig
from samosa_jax.errors import SamosaError
from samosa_jax.training import cpu

AXIS = "batch"
WHOLE = P()  # a copy on every device
SPLIT = P(AXIS)  # [batch, ...]
SPLIT_STEPS = P(None, AXIS)  # [steps, batch, ...]


@dataclasses.dataclass(frozen=True)
class Devices:
    mesh: Mesh

    @classmethod
    def local(cls, count: int | None = None) -> Self:
        """The first `count` of this machine's devices, or all of them."""
        found = jax.local_devices()
        if count is not None and count > len(found):
            raise SamosaError(f"runtime.devices is {count}, but JAX finds {len(found)}: {found}.")
        return cls(Mesh(found[:count], (AXIS,)))

    @property
    def count(self) -> int:
        return self.mesh.size

    @property
    def first(self) -> Any:
        return self.mesh.devices.flat[0]

    @property
    def are_cpus(self) -> bool:
        return self.first.platform == "cpu"

    def precision(self, recipe: TrainConfig) -> str:
        """What `train.precision` comes to on these devices."""
        if recipe.precision != "auto":
            return recipe.precision
        return "bfloat16" if not self.are_cpus or cpu.has_fast_bfloat16() else "float32"

    @property
    def steps_per_dispatch(self) -> int:
        """A CPU gains nothing from more than one: its steps are long."""
        return 1 if self.are_cpus else 16

    def singly(self) -> list["Devices"]:
        return [Devices(Mesh([device], (AXIS,))) for device in self.mesh.devices.flat]

    def round_up(self, size: int) -> int:
        """The smallest batch of at least `size` that the devices can share evenly."""
        return -(-size // self.count) * self.count

    def put(self, tree: Any, spec: P = WHOLE) -> Any:
        return jax.device_put(tree, NamedSharding(self.mesh, spec))

    def compile(self, fn: Callable, in_specs: Any, out_specs: Any, **jit_options: Any) -> Any:
        """Jits `fn`, which sees one device's share and sums across `AXIS` where it needs to."""
        # Without the check, differentiation inserts no sums of its own: a step has one
        # all-reduce for all of its gradients.
        mapped = jax.shard_map(
            fn, mesh=self.mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False
        )
        if self.are_cpus:
            jit_options["compiler_options"] = cpu.compiler_options()
            mapped.__name__ = f"{mapped.__name__}_{cpu.signature()}"  # part of the cache's key
        return jax.jit(mapped, **jit_options)
