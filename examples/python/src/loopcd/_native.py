"""The shared library, its prototypes, and the conversion of values on their way to it."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import c_char_p, c_double, c_float, c_int32, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import ArgumentError

Floats: TypeAlias = NDArray[np.float32]
Ids: TypeAlias = NDArray[np.int32]
Tokens: TypeAlias = Sequence[int] | NDArray[np.integer[Any]]
AnyPath: TypeAlias = str | os.PathLike[str]

ERROR_MAX = 512

_TYPES: dict[str, Any] = {
    "d": c_double,
    "f": c_float,
    "i": c_int32,
    "n": c_size_t,
    "p": c_void_p,
    "s": c_char_p,
    "u": c_uint32,
    "v": None,
}

# The result, then the arguments, in the letters of _TYPES. A test holds these against loopcd.h.
PROTOTYPES = {
    "version": "s",
    "options_new": "p ppp",
    "options_free": "v p",
    "options_set": "i psss",
    "option_info": "s ns",
    "options_set_progress": "i ppp",
    "model_open": "i spps",
    "model_inspect": "i spps",
    "model_free": "v p",
    "model_pack": "i pss",
    "model_vocab_size": "n p",
    "model_tokenizer": "p p",
    "model_get": "i ppspsns",
    "session_new": "i ppps",
    "session_free": "v p",
    "session_configure": "i pps",
    "session_copy": "i pps",
    "session_truncate": "i pns",
    "session_history": "n pp",
    "session_get": "i pspsns",
    "step": "i ppnnppns",
    "tap": "i ppnnpnpnpns",
    "score": "i ppppnpnppns",
    "sample": "i ppps",
    "combine": "i pppnff",
    "adaptive_omega": "f pnf",
    "split": "i ppppn",
    "begin": "i ppns",
    "advance": "i pnds",
    "collect": "i ppppppps",
    "alternatives": "n pppn",
    "tokenizer_open": "i spps",
    "tokenizer_free": "v p",
    "encode": "i psnupnps",
    "decode": "i ppnupnps",
    "chat": "i pppppnupnps",
    "python_watch": "v p",
}


def _load() -> ctypes.CDLL:
    path = Path(__file__).with_name("libloopcd.dll" if os.name == "nt" else "libloopcd.so")
    if not path.exists():
        raise ImportError(f"{path} is not built: install the package with pip")
    loaded = ctypes.CDLL(str(path))
    for name, letters in PROTOTYPES.items():
        function = getattr(loaded, "loopcd_" + name)
        function.restype, *function.argtypes = (_TYPES[c] for c in letters.replace(" ", ""))
    return loaded


library = _load()


def c_string(text: str, what: str) -> bytes:
    """C would take a NUL for the end of the text, and drop the rest in silence."""
    if "\0" in text:
        raise ArgumentError(f"{what} holds a NUL character: {text!r}")
    return text.encode()


def c_path(path: AnyPath) -> bytes:
    encoded = os.fsencode(Path(path).expanduser())
    if b"\0" in encoded:
        raise ArgumentError(f"the path holds a NUL character: {path!r}")
    return encoded


def c_pointers(handles: Sequence[Any]) -> "ctypes.Array[c_void_p]":
    """The caller keeps `handles` alive for as long as it uses the array."""
    return (c_void_p * len(handles))(*(handle._as_parameter_ for handle in handles))


def as_ids(values: Tokens, what: str = "tokens") -> Ids:
    """Returns a private copy, so that no other thread can change what the library has checked."""
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        found = f"{type(values).__name__} of {array.dtype} with shape {array.shape}"
        raise ArgumentError(f"{what}: found {found}, expected a flat sequence of integers")
    ids = array.astype(np.int32)
    if (ids != array).any():
        raise ArgumentError(f"{what}: {array[ids != array][0]} is out of range")
    return ids


def as_logits(values: Any, what: str) -> Floats:
    if hasattr(values, "detach"):  # NumPy cannot read a PyTorch tensor in bfloat16 or on a GPU
        values = values.detach().float().cpu().numpy()
    array = np.asarray(values, dtype=np.float32, order="C")
    if array.ndim == 0 or array.shape[-1] == 0:
        raise ArgumentError(f"{what}: found shape {array.shape}, expected (..., vocabulary)")
    return array if array.flags.aligned else array.copy()
