"""Covariances between long series at every lag, from which any lagged regression can be solved."""

import numpy as np
from scipy.fft import irfft, rfft  # several times as quick as numpy's in single precision

from rca.model.arrays import Floats, Ints


def lagged_products(series: Floats, max_lag: int) -> Floats:
    """`out[lag, i, j]` is the sum over t of `series[i, t] * series[j, t - lag]`, for series of (channels, ticks).

    The series are cut into stretches of seven times `max_lag`, and each is centred on its own, so that slow drift
    and set-point changes, which any two series share by chance, leave no trace. NaN contributes nothing.
    """
    channels, ticks = series.shape
    length = 7 * max_lag
    stretches = np.full((channels, -(-ticks // length) * length), np.nan, np.float32)
    stretches[:, :ticks] = series
    stretches = stretches.reshape(channels, -1, length)
    missing = np.isnan(stretches)
    stretches[missing] = 0
    stretches -= (stretches.sum(axis=2) / np.maximum(length - missing.sum(axis=2), 1))[..., None].astype(np.float32)
    stretches[missing] = 0
    spectra = np.ascontiguousarray(rfft(stretches, length + max_lag).transpose(2, 0, 1))
    return np.array(irfft(spectra @ spectra.conj().transpose(0, 2, 1), axis=0)[: max_lag + 1])


def lagged_gram(products: Floats, channels: Ints, lags: Ints) -> Floats:
    """The Gram matrix of the columns `series[channels[k], t - lags[k]]`."""
    ahead = lags[None, :] - lags[:, None]
    gram = products[np.abs(ahead), channels[:, None], channels[None, :]].astype(np.float64)
    return np.asarray(np.where(ahead >= 0, gram, gram.T))
