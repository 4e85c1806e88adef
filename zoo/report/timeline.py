"""A recording's spectrogram, under a strip for each class that shows when it was predicted."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from zoo.audio.decode import blocks
from zoo.audio.sources import Source
from zoo.report.spectrogram import RATE, spectrogram
from zoo.store.atomic import replacing

WIDTH, HEIGHT, MARGIN, EDGE, STRIP, MAX_STRIPS = 1200, 240, 190, 30, 22, 12
INK, PAPER, TRACK, BLUE = (30, 35, 45), (255, 255, 255), (238, 241, 246), (30, 90, 200)
TICKS_S = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600, 86400)
Mark = tuple[float, float, str, float]  # Start, end, label and probability.


def _clock(seconds: float, step: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{seconds:g} s" if step < 10 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def draw_timeline(source: Source, marks: Iterable[Mark], seconds: float, out: Path) -> None:
    """The classes that last longest get a strip, which is darker where the model was surer."""
    strips: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(WIDTH))
    for start, end, label, probability in marks:
        span = strips[label][int(WIDTH * start / seconds) : int(np.ceil(WIDTH * end / seconds))]
        np.maximum(span, probability, out=span)
    shown = sorted(strips, key=lambda label: -strips[label].sum())[:MAX_STRIPS]
    top = EDGE // 2 + STRIP * len(shown)
    picture = Image.new("RGB", (MARGIN + WIDTH + EDGE, top + HEIGHT + EDGE + 4), PAPER)
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(13)
    for row, label in enumerate(shown):
        y, colours = EDGE // 2 + row * STRIP, TRACK + strips[label][:, None] * np.subtract(BLUE, TRACK)
        picture.paste(Image.fromarray(np.tile(colours.astype(np.uint8), (STRIP - 4, 1, 1))), (MARGIN, y))
        pen.text((MARGIN - 8, y + STRIP // 2 - 2), " ".join(label.split())[:26], INK, font, "rm")
    waves = (block.wave for block in blocks(source, RATE))
    picture.paste(spectrogram(waves, round(seconds * RATE), WIDTH, HEIGHT), (MARGIN, top))
    step = next((step for step in TICKS_S if seconds / step <= 12), seconds / 10)
    for tick in np.arange(0, seconds + 1e-6, step):
        x = MARGIN + round((WIDTH - 1) * tick / seconds)
        pen.line((x, top + HEIGHT, x, top + HEIGHT + 4), INK)
        pen.text((x, top + HEIGHT + 8), _clock(tick, step), INK, font, "mt")
    with replacing(out) as draft:
        picture.save(draft, "PNG")
