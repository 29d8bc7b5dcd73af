"""The contrast as pure functions, for any engine's logits.

Each takes arrays or PyTorch tensors of shape (..., vocabulary) and returns float32 arrays.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from ._native import Floats, as_logits, library
from .errors import BY_STATUS, ArgumentError, NotFiniteError


def _pair(z_1: ArrayLike, z_R: ArrayLike) -> tuple[Floats, Floats]:
    early, final = as_logits(z_1, "z_1"), as_logits(z_R, "z_R")
    if early.shape != final.shape:
        raise ArgumentError(f"z_1 has shape {early.shape}, expected z_R's, {final.shape}")
    return early, final


def _check(status: int, row: tuple[int, ...]) -> None:
    if status:
        where = f" in row {row}" if row else ""
        raise BY_STATUS[status](f"the logits{where} give NaN, +infinity or no possible token")


def combine(z_1: ArrayLike, z_R: ArrayLike, omega: ArrayLike, alpha: float = 0.0) -> Floats:
    """Returns z_R + omega (z_R - z_1), and -inf where p_R < alpha max p_R.

    `omega` is one number, or one for each row as `adaptive_omega` gives.
    """
    early, final = _pair(z_1, z_R)
    if not 0 <= alpha <= 1:
        raise ArgumentError(f"alpha: found {alpha}, expected 0 to 1")
    strengths = np.broadcast_to(np.asarray(omega, np.float32), final.shape[:-1])
    out = np.empty_like(final)
    for row, strength in np.ndenumerate(strengths):
        if not math.isfinite(strength):
            raise ArgumentError(f"omega: found {omega!r}, expected finite numbers")
        vectors = out[row].ctypes.data, early[row].ctypes.data, final[row].ctypes.data
        _check(library.loopcd_combine(*vectors, final.shape[-1], strength, alpha), row)
    return out


def adaptive_omega(z_R: ArrayLike, cap: float) -> Floats:
    """Returns cap (1 - (p_first - p_second)) for each row."""
    final = as_logits(z_R, "z_R")
    out = np.empty(final.shape[:-1], np.float32)
    for row in np.ndindex(out.shape):
        out[row] = library.loopcd_adaptive_omega(final[row].ctypes, final.shape[-1], cap)
        if math.isnan(out[row]):
            raise NotFiniteError(f"z_R is no distribution, or the cap, {cap}, is not finite")
    return out[()]


def split(z_1: ArrayLike, z_R: ArrayLike) -> tuple[Floats, Floats]:
    """Returns (parallel, orthogonal): z_R - z_1 as a multiple of z_R and the rest, all centred."""
    early, final = _pair(z_1, z_R)
    parallel, orthogonal = np.empty((*final.shape[:-1], 1), np.float32), np.empty_like(final)
    for row in np.ndindex(final.shape[:-1]):
        vectors = [array[row].ctypes for array in (orthogonal, parallel, early, final)]
        _check(library.loopcd_split(*vectors, final.shape[-1]), row)
    return parallel[..., 0][()], orthogonal
