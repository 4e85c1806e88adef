"""What cached features cost a run, so that a shared pass counts once for each combination that uses it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from zoo.evaluation.cost import Cost

Costs = dict[str, Cost]  # By cache key.


@dataclass
class Bill:
    """`shared_s` is the part of `cost` that an earlier combination paid too. What is `reused` is an earlier run's."""

    cost: Cost = field(default_factory=Cost)
    shared_s: float = 0.0
    reused: bool = False


def bill(keys: Iterable[str], own: Mapping[str, Cost], earlier: Mapping[str, Cost]) -> Bill:
    total = Bill()
    for key in keys:
        cost = own.get(key) or earlier.get(key)
        total.cost.add(cost or Cost())
        total.shared_s += cost.wall_s if cost and key not in own else 0
        total.reused |= cost is None
    return total
