"""Telling a container from raw samples, by the bytes that a stream opens with."""

import re
from collections.abc import Callable

Peek = Callable[[int], bytes]  # The stream's first bytes, or all of a shorter one.

SIGNATURE_BYTES = 12
WAV = re.compile(rb"(?:RIFF|RIFX|RF64|BW64)....WAVE", re.DOTALL)
SIGNATURES = {
    "FLAC": rb"fLaC",
    "Ogg": rb"OggS",
    "MP3 or other audio with an ID3 tag": rb"ID3[\x02-\x04]\x00",
    "AIFF": rb"FORM",
    "AU": rb"\.snd|dns\.",
    "CAF": rb"caff",
    "Wave64": rb"riff",
    "AVI or another RIFF file": rb"RIFF....(?!WAVE)",
    "MP4": rb"....(?:ftyp|styp|moov)",
    "Matroska or WebM": rb"\x1a\x45\xdf\xa3",
    "WMA": rb"\x30\x26\xb2\x75",
    "AMR": rb"#!AMR",
    "WavPack": rb"wvpk",
    "Monkey's Audio": rb"MAC ",
    "TTA": rb"TTA1",
    "FLV": rb"FLV\x01",
    "NIST SPHERE": rb"NIST_1A",
    "VOC": rb"Creative Voi",
}
# A frame's header is too short to be a signature: some samples look like one. Several in a row, each where the last
# one's length says, are no chance.
FRAMES_IN_A_ROW, FRAME_HEADER_BYTES = 4, 6
# By the header's two bits for the MPEG version: 1, 2 and 2.5.
MPEG_RATES = {3: (44_100, 48_000, 32_000), 2: (22_050, 24_000, 16_000), 0: (11_025, 12_000, 8_000)}
MP3_KBITS = 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320
MP2_KBITS = 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384
LOW_RATE_KBITS = 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160
LAYER_3, LAYER_2 = 1, 2


def _mpeg_frame_bytes(header: bytes) -> int | None:
    version, layer = header[1] >> 3 & 3, header[1] >> 1 & 3
    bit_rate, rate, padding = header[2] >> 4, header[2] >> 2 & 3, header[2] >> 1 & 1
    synchronised = header[0] == 0xFF and header[1] >= 0xE0
    if not (synchronised and version in MPEG_RATES and layer in (LAYER_3, LAYER_2) and 0 < bit_rate < 15 and rate < 3):
        return None
    if version == 3:
        samples, kbits = 1152, MP3_KBITS if layer == LAYER_3 else MP2_KBITS
    else:
        samples, kbits = 576 if layer == LAYER_3 else 1152, LOW_RATE_KBITS
    return samples * kbits[bit_rate - 1] * 125 // MPEG_RATES[version][rate] + padding


def _aac_frame_bytes(header: bytes) -> int | None:
    """Of AAC in ADTS."""
    rate, size = header[2] >> 2 & 15, int.from_bytes(header[3:6]) >> 5 & 0x1FFF
    synchronised = header[0] == 0xFF and header[1] & 0xF6 == 0xF0
    return size if synchronised and rate < 13 and size > FRAME_HEADER_BYTES else None


def _opens_with_frames(peek: Peek, frame_bytes: Callable[[bytes], int | None]) -> bool:
    at = 0
    for _ in range(FRAMES_IN_A_ROW):
        header = peek(at + FRAME_HEADER_BYTES)[at:]
        size = frame_bytes(header) if len(header) == FRAME_HEADER_BYTES else None
        if size is None:
            return False
        at += size
    return True


def other_container(peek: Peek) -> str | None:
    """The name of the stream's container, unless it is WAV or has none."""
    opening = peek(SIGNATURE_BYTES)
    for name, signature in SIGNATURES.items():
        if re.match(signature, opening, re.DOTALL):
            return name
    if _opens_with_frames(peek, _mpeg_frame_bytes):
        return "MP3 or MP2"
    return "AAC" if _opens_with_frames(peek, _aac_frame_bytes) else None
