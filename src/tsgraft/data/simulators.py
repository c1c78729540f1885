"""Chaotic systems, integrated with SciPy."""

from collections.abc import Callable, Sequence
from math import cos, sin

import numpy as np
from scipy.integrate import odeint

DT = 0.01
GRAVITY = 9.81
_LORENZ_SETTLING_STEPS = 1000


def lorenz(steps: int) -> np.ndarray:
    """[step, (x, y, z)] from (1, 1, 1), after ten time units in which it reaches the attractor."""

    def rates(state: np.ndarray, time: float) -> list[float]:
        x, y, z = state.tolist()
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    return _integrate(rates, [1.0, 1.0, 1.0], _LORENZ_SETTLING_STEPS + steps)[_LORENZ_SETTLING_STEPS:]


def pendulum(links: int, steps: int) -> np.ndarray:
    """[step, angles then their rates] of unit masses on unit rods, let go with every rod at 120°."""
    return _integrate(_pendulum_rates, [2 * np.pi / 3] * links + [0.0] * links, steps)


def bob_positions(states: np.ndarray) -> np.ndarray:
    """[step, (x1, y1, x2, y2, ...)], with the pivot at the origin and y upward."""
    angles = states[:, : states.shape[1] // 2]
    return np.stack([np.sin(angles), -np.cos(angles)], -1).cumsum(1).reshape(len(states), -1)


def _pendulum_rates(state: np.ndarray, time: float) -> list[float]:
    """Solves the tridiagonal system of the rods' tensions in floats: NumPy is slower at this size."""
    links = len(state) // 2
    angles, rates = state[:links].tolist(), state[links:].tolist()
    pivots, loads, couplings = [1.0], [rates[0] ** 2 + GRAVITY * cos(angles[0])], []
    for rod in range(1, links):
        coupling = cos(angles[rod] - angles[rod - 1])
        couplings.append(coupling)
        loads.append(rates[rod] ** 2 + coupling * loads[-1] / pivots[-1])
        pivots.append(2 - coupling**2 / pivots[-1])
    accelerations = [-GRAVITY * sin(angles[0])] + [0.0] * (links - 1)
    below = loads[-1] / pivots[-1]
    for rod in range(links - 2, -1, -1):
        tension = (loads[rod] + couplings[rod] * below) / pivots[rod]
        bend = sin(angles[rod + 1] - angles[rod])
        accelerations[rod] += below * bend
        accelerations[rod + 1] -= tension * bend
        below = tension
    return rates + accelerations


def _integrate(
    rates: Callable[[np.ndarray, float], list[float]], start: Sequence[float], steps: int
) -> np.ndarray:
    return odeint(rates, start, np.arange(steps) * DT, rtol=1e-12, atol=1e-12)
