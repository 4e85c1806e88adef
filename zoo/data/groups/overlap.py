"""`shared_audio`, for the modules that import it from here."""

from zoo.store.overlap import shared_audio

__all__ = ["shared_audio"]
