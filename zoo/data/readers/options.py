"""What a user has said of how to read their tables."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

Role = Literal["path", "label", "fold", "split", "group", "start", "end", "duration", "verdict", "score"]
Columns = dict[Role, str | None]  # The user's choices. An empty one leaves the role out.
Reviewed = Literal["all", "rows"]


@dataclass(frozen=True)
class ReadOptions:
    """`reviewed` is how much a person has checked: all of each recording, or only the time of the rows.

    Data that is not `alone` is one of several sources, or is tested on, so a name that it has once may recur elsewhere.
    """

    columns: Columns = field(default_factory=dict)
    separator: str | None = None
    reviewed: Reviewed | None = None
    tiers: tuple[str, ...] = ()
    point_s: float = 0.2
    multi_label: bool = False
    alone: bool = True

    def with_columns(self, columns: Columns) -> Self:
        return replace(self, columns=self.columns | columns)
