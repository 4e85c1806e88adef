"""report.html: one file, with no script and nothing to fetch."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from jinja2.bccache import Bucket, FileSystemBytecodeCache

from zoo import __version__
from zoo.evaluation.held_out import HeldOut
from zoo.parallel import cores, thread_map
from zoo.report import charts, classification, detection, html, wording
from zoo.report.entries import Entry, comparisons, failed, finished
from zoo.report.excerpts import excerpt
from zoo.report.results import Results
from zoo.store.atomic import write_text
from zoo.store.digest import file_digest

MAX_DETAILED, MAX_EXCERPTS = 100, 100
DETAILS: dict[str, Any] = {"classify": classification.detail, "detect": detection.detail}


class _CompiledTemplates(FileSystemBytecodeCache):
    """Jinja's cache, in the user's own temporary folder. If that is full, the page is written all the same."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def _detail(run: Entry, held: HeldOut, mistakes: int) -> dict[str, Any]:
    learning = [chart for measure in ("loss", "accuracy") if (chart := charts.learning(run, measure))]
    return {"run": run, "learning": learning, **DETAILS[run.task](run, held, mistakes)}


def _comparison(runs: list[Entry]) -> dict[str, Any]:
    costs = {"wall_s": "Wall-clock time, s", "peak_ram_mib": "Peak RAM, MiB", "peak_gpu_mib": "Peak GPU memory, MiB"}
    measured = [key for key in costs if any(getattr(run.cost, key) for run in runs)]
    return {
        "runs": runs,
        "axis": charts.score_axis(runs, 12, 188),
        "costs": [charts.against_cost(runs, key, costs[key]) for key in measured],
        "warnings": wording.warnings(runs),
    }


def write_report(
    results: Results, held_out: Mapping[str, HeldOut], path: Path, title: str, audio: bool = True, mistakes: int = 6
) -> None:
    """With `audio`, the page holds that of the runs that allow it."""
    entries = results.entries()
    runs = finished(entries)
    for run in runs:
        run.audio = audio and run.audio
    detailed = runs[:MAX_DETAILED]
    each = min(mistakes, MAX_EXCERPTS // max(len(detailed), 1))
    details = [_detail(run, held_out[run.id], each) for run in detailed]
    passages = list({passage: None for detail in details for passage in detail["passages"]})
    made = thread_map(partial(excerpt, digest_of=cache(file_digest)), passages, cores())
    excerpts = dict(zip(passages, made, strict=True))
    templates = html.templates("zoo.report")
    with suppress(OSError, RuntimeError):  # Without a private temporary folder, the templates are compiled each time.
        templates.bytecode_cache = _CompiledTemplates(pattern=f"zoo-{__version__}-%s.cache")
    templates.filters |= {"percent": wording.percent, "decimal": wording.decimal, "figure": wording.figure}
    templates.filters |= {"public": html.without_places, "leak": wording.leak}
    templates.globals |= {"wording": wording, "score_range": charts.score_range}
    page = templates.get_template("report.html").render(
        title=title,
        version=__version__,
        comparisons=list(map(_comparison, comparisons(runs))),
        failed=failed(entries),
        details=details,
        undetailed=len(runs) - len(detailed),
        excerpts=excerpts,
        sounds=sum(bool(one.sound) for one in excerpts.values()),
    )
    write_text(path, page)
