"""Further metrics, from the evaluate library."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import ZooError

Scores = dict[str, float | None]
Extra = Callable[[Any, Any], Scores]


def load_extra(spec: dict[str, Any]) -> Extra:
    """A metric of the evaluate library, by name or local script. Its other keys go to `compute`."""
    try:
        import evaluate
    except ImportError:
        raise ZooError("A recipe's metrics need the evaluate extra: install sound-zoo with [evaluate].") from None
    options = dict(spec)
    name = options.pop("name")
    try:
        metric = evaluate.load(name, options.pop("config", None), keep_in_memory=True)
    except Exception as error:  # It fetches and imports a script, which can fail in any way.
        raise ZooError(f"The metric '{name}' could not be loaded: {error}") from None

    def extra(true: Any, said: Any) -> Scores:
        try:
            values = metric.compute(references=true.tolist(), predictions=said.tolist(), **options)
        except Exception as error:
            raise ZooError(f"The metric '{Path(name).stem}' failed: {error}") from None
        numbers = {key: float(value) for key, value in values.items() if isinstance(value, int | float | np.number)}
        return {key: value if np.isfinite(value) else None for key, value in numbers.items()}

    return extra
