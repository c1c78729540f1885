"""Theta and damped exponential smoothing, for many series at once.

Each takes series [series, time] that end at the cutoff, with NaN for gaps and before a first value, and gives
quantiles [series, step, level]. Nothing is kept between calls, and no series affects another.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from tsgraft.core.forecast import normal_scores

Array = np.ndarray

# Rows of alpha, beta as a share of alpha, gamma as a share of 1 - alpha, and phi.
_THETA = np.array([(alpha, 0, 0, 1) for alpha in (0.02, 0.05, *np.linspace(0.1, 1, 10))]).T
_DAMPED = np.array(
    [*product((0.02, 0.1, 0.2, 0.35, 0.5, 0.7, 0.95), (0, 0.03, 0.1, 0.4), (0, 0.1, 0.3), (0.85, 0.98))]
).T
_FIRST_ROWS = 10  # that set the first level and slope
_TINY = 1e-30


def theta(series: Array, steps: int, season: int, levels: Sequence[float]) -> Array:
    """Simple smoothing with half the line's slope as drift, after seasonal adjustment (Hyndman and Billah 2003)."""
    return _smoothed(series, steps, season, levels, _THETA, drift=True)


def damped(series: Array, steps: int, season: int, levels: Sequence[float]) -> Array:
    """Holt-Winters with a damped trend. Seasons and errors are relative where a series is positive."""
    grid = _DAMPED if season > 1 else _DAMPED[:, _DAMPED[2] == 0]
    return _smoothed(series, steps, season, levels, grid, drift=False)


def _smoothed(
    series: Array, steps: int, season: int, levels: Sequence[float], grid: Array, drift: bool
) -> Array:
    """Filters with every setting of the grid, and averages their forecasts by likelihood."""
    alpha, beta, gamma, phi = grid[0], grid[0] * grid[1], (1 - grid[0]) * grid[2], grid[3]
    seen, length = ~np.isnan(series), series.shape[1]
    relative = (series <= 0).sum(1, keepdims=True) == 0
    effects = _seasonal_effects(series, season, relative)
    effect = effects[:, np.arange(length) % season]
    adjusted = np.where(relative, series / np.where(relative, 1 + effect, 1), series - effect)
    age = np.arange(length) - seen.argmax(1)[:, None]
    level, slope = _line(np.where(seen.cumsum(1) <= _FIRST_ROWS, adjusted, np.nan), age + 1.0)
    slope = _line(adjusted, age + 1.0)[1] / 2 if drift else slope
    floor = np.where(relative, 0.5 * np.where(seen, adjusted, np.inf).min(1, keepdims=True), 1.0)
    floor[np.isinf(floor)] = 1.0

    level, slope = (np.repeat(part, len(alpha), 1) for part in (level, slope))
    effects = np.repeat(effects.T[..., None], len(alpha), 2)
    squares, log_units = np.zeros_like(level), np.zeros_like(level)
    for time in range(length):
        started, known, effect = age[:, time, None] >= 0, seen[:, time, None], effects[time % season]
        slope = np.where(started, phi * slope, slope)
        level += started * slope
        unit, gain = np.where(relative, np.maximum(level, floor), 1), np.maximum(1 + relative * effect, 0.01)
        miss = np.where(known, series[:, time, None] - level - unit * effect, 0) / gain
        level += alpha * miss
        slope += beta * miss
        effect += gamma * gain * miss / unit
        squares += (miss / unit) ** 2
        log_units += known * np.log(unit * gain)

    count = seen.sum(1, keepdims=True)
    fit = -count / 2 * np.log(squares + _TINY) - log_units
    weights = np.exp(fit - fit.max(1, keepdims=True))
    weights /= weights.sum(1, keepdims=True)
    ahead = np.arange(steps)[:, None, None]
    reach, effect = (phi ** (ahead + 1)).cumsum(0), effects[(length + np.arange(steps)) % season]
    unit = np.where(relative, np.maximum(level + reach * slope, floor), 1)
    centre = level + reach * slope + unit * effect
    echoes = (alpha + beta * reach + gamma * ((ahead + 1) % season == 0)) ** 2
    # The slope was estimated too, and its error grows with the step.
    variance = (
        squares
        / np.maximum(count - 2, 1)
        * (1 + echoes.cumsum(0) - echoes + reach**2 * alpha**2 / np.maximum(count, 1))
    )
    spread = np.sqrt(variance) * unit * np.maximum(1 + relative * effect, 0.01)
    centre, spread = ((part * weights).sum(2).T for part in (centre, spread))
    return _normal(np.where(count > 0, centre, np.nan), spread, levels)


def _seasonal_effects(series: Array, season: int, relative: Array) -> Array:
    """[series, time % season] by classical decomposition; zero unless the season's autocorrelation is clear."""
    length = series.shape[1]
    if season == 1 or length < 2 * season:
        return np.zeros((len(series), season))
    centred, count = np.nan_to_num(series - _mean(series)[:, None]), (~np.isnan(series)).sum(1)
    sums = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * length)) ** 2)[:, : season + 1]
    correlation = sums[:, 1:] / (sums[:, :1] + _TINY)
    clear = correlation[:, -1] ** 2 * count > 1.645**2 * (1 + 2 * (correlation[:, :-1] ** 2).sum(1))
    windows = np.lib.stride_tricks.sliding_window_view(series, season, 1).mean(2)
    trend = windows if season % 2 else (windows[:, 1:] + windows[:, :-1]) / 2
    trend = np.pad(trend, ((0, 0), (season // 2, season // 2)), constant_values=np.nan)
    effects = _mean(_cycles((series - trend) / np.where(relative, trend, 1), season).swapaxes(1, 2))
    effects = np.roll(effects - effects.mean(1, keepdims=True), length, 1)
    return effects * (clear & (count >= 2 * season))[:, None]


def _cycles(series: Array, season: int) -> Array:
    """[series, cycle, phase], where phase 0 is that of the first step ahead."""
    padded = np.pad(series, ((0, 0), (-series.shape[1] % season, 0)), constant_values=np.nan)
    return padded.reshape(len(series), -1, season)


def _line(series: Array, time: Array) -> tuple[Array, Array]:
    """Least squares: the value at time 0 and the slope, each [series, 1]."""
    time = np.where(np.isnan(series), np.nan, time)
    middle = _mean(time)[:, None]
    slope = (_mean((time - middle) * series) / (_mean((time - middle) ** 2) + _TINY))[:, None]
    return _mean(series)[:, None] - slope * middle, slope


def _mean(values: Array) -> Array:
    return np.nansum(values, -1) / np.maximum((~np.isnan(values)).sum(-1), 1)


def _normal(centre: Array, spread: Array, levels: Sequence[float]) -> Array:
    return centre[..., None] + spread[..., None] * normal_scores(tuple(levels)).numpy()
