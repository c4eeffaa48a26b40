"""The sRGB curve (IEC 61966-2-1), which codes light as the values that most image files hold. White is 1."""

import numpy as np

# Up to the knee the curve is a straight line, and above it a power.
_KNEE_CODE, _SLOPE_NEAR_BLACK = 0.04045, 12.92
_OFFSET, _EXPONENT = 0.055, 2.4


def to_light(codes: np.ndarray) -> np.ndarray:
    """Return the linear intensities that these coded values stand for."""
    curved = ((np.maximum(codes, _KNEE_CODE) + _OFFSET) / (1 + _OFFSET)) ** _EXPONENT
    return np.where(codes <= _KNEE_CODE, codes / _SLOPE_NEAR_BLACK, curved)


def to_codes(light: np.ndarray) -> np.ndarray:
    """Return the coded values of these linear intensities."""
    knee = _KNEE_CODE / _SLOPE_NEAR_BLACK
    curved = (1 + _OFFSET) * np.maximum(light, knee) ** (1 / _EXPONENT) - _OFFSET
    return np.where(light <= knee, light * _SLOPE_NEAR_BLACK, curved)


def light_per_code(codes: np.ndarray) -> np.ndarray:
    """Return the slope of `to_light`, which turns a quantisation step into a step of intensity."""
    base = (np.maximum(codes, _KNEE_CODE) + _OFFSET) / (1 + _OFFSET)
    return np.where(codes <= _KNEE_CODE, 1 / _SLOPE_NEAR_BLACK, _EXPONENT / (1 + _OFFSET) * base ** (_EXPONENT - 1))
