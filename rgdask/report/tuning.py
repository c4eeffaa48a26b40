"""The frequencies and orientations that basis functions are tuned to, and how narrowly."""

import numpy as np

_FREQUENCIES = np.linspace(0, 0.5, 65)  # cycles per pixel
_ANGLES = np.arange(0, 180, 3)  # degrees


def _around_peaks(power: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the position of each row's peak, and the nearest on either side with less than this share of it."""
    peaks, bins = power.argmax(axis=1)[:, None], np.arange(power.shape[1])
    outside = power < share * power.max(axis=1, keepdims=True)
    low = np.where(outside & (bins < peaks), bins, -1).max(axis=1)
    high = np.where(outside & (bins > peaks), bins, len(bins)).min(axis=1)
    return peaks[:, 0], low, high


def centres_and_widths(waveforms: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Return in Hz the peak of each waveform's spectrum, and the width around it that is within 10 dB."""
    length = 16 * waveforms.shape[1]
    peaks, low, high = _around_peaks(np.abs(np.fft.rfft(waveforms, length)) ** 2, 0.1)
    return peaks * rate / length, (high - low - 1) * rate / length


def tuning_of_pictures(pictures: np.ndarray) -> dict[str, np.ndarray]:
    """Return the peak of each (band, row, column) picture's spectrum, and its full widths at half amplitude.

    `frequency` is in cycles per pixel, and `octaves` is the width along it: NaN where the spectrum has not fallen by
    0 or by the Nyquist frequency. `orientation` is in degrees from the rows, anticlockwise, and `degrees` is the width
    across it. Both are NaN for a peak at frequency 0.
    """
    rows, columns = np.indices(pictures.shape[2:]).reshape(2, -1)
    radians = np.radians(_ANGLES)[:, None]
    distances = np.cos(radians) * columns - np.sin(radians) * rows
    waves = np.exp(-2j * np.pi * _FREQUENCIES[:, None, None] * distances).astype(np.complex64)
    power = np.zeros((len(pictures), len(_FREQUENCIES), len(_ANGLES)))
    for band in pictures.reshape(*pictures.shape[:2], -1).swapaxes(0, 1).astype(np.float32):
        power += np.abs(np.tensordot(band, waves, (1, 2))) ** 2
    each = np.arange(len(pictures))
    frequency, angle = np.unravel_index(power.reshape(len(power), -1).argmax(axis=1), power.shape[1:])

    _, low, high = _around_peaks(power[each, :, angle], 0.25)
    is_bandpass = (low >= 0) & (high < len(_FREQUENCIES))
    octaves = np.log2((high - 0.5) / np.where(is_bandpass, low + 0.5, np.nan))

    centred_angles = (angle[:, None] + np.arange(len(_ANGLES)) - len(_ANGLES) // 2) % len(_ANGLES)
    _, low, high = _around_peaks(power[each[:, None], frequency[:, None], centred_angles], 0.25)
    return {
        "frequency": _FREQUENCIES[frequency],
        "octaves": octaves,
        "orientation": np.where(frequency > 0, _ANGLES[angle], np.nan),
        "degrees": np.where(frequency > 0, (high - low - 1) * _ANGLES[1], np.nan),
    }
