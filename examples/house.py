"""Identify a simulated house, then keep it comfortable for a week at the least cost.

Run it as ``python examples/house.py``. It prints the bills, and draws house.png beside itself.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import lfilter

import theano_sysid as ts

HOURS_A_SAMPLE, DAY = 0.25, 96
WEEK, MOST_HEAT = 7 * DAY, 12.0
# Takes the sample and the thermometer's reading, and gives the heat in kW.
Heating = Callable[[int, float], float]


def weather(rng: np.random.Generator, samples: int) -> np.ndarray:
    """Rows of the outdoor temperature (°C) and the sunshine through the windows (kW)."""
    daily = -np.cos(2 * np.pi * np.arange(samples) / DAY)
    outdoor = 3 + 4 * np.roll(daily, 10) + lfilter([0.25], [1, -0.997], rng.normal(size=samples))
    clear = np.repeat(rng.uniform(0.2, 1, samples // DAY), DAY)
    return np.column_stack([outdoor, 3 * clear * np.maximum(daily - 0.3, 0)])


def live_in(heating: Heating, outside: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows of heat, reading and true temperature. The occupants' own heat is not measured."""
    radiator, air, walls, rows = 4.0, 21.0, 20.0, []
    for t, (outdoor, sun) in enumerate(outside):
        reading = air + 0.03 * rng.normal()
        heat = heating(t, reading)
        rows.append((heat, reading, air))
        gains = radiator + sun + rng.uniform(0.1, 0.5)
        to_walls, to_outside = 1.5 * (air - walls), 0.15 * (air - outdoor)
        air += HOURS_A_SAMPLE * (gains - to_walls - to_outside) / 2
        walls += HOURS_A_SAMPLE * (to_walls - 0.1 * (walls - outdoor)) / 20
        radiator += HOURS_A_SAMPLE * (heat - radiator) / 0.5
    return np.array(rows)


def identify(rng: np.random.Generator) -> ts.Model:
    """From three weeks in which the heat is set at random every two hours."""
    outside, heats = weather(rng, 3 * WEEK), np.repeat(rng.uniform(0, 8, 3 * WEEK // 8), 8)
    heat, reading, _ = live_in(lambda t, _: heats[t], outside, rng).T
    inputs, dt = np.column_stack([heat, outside]), 3600 * HOURS_A_SAMPLE
    data = ts.Dataset(inputs, reading, dt, ["heat", "outdoor", "sun"], ["indoor"])
    return ts.fit(data, method="n4sid-em", progress=False)


def predictive(
    model: ts.Model, forecast: np.ndarray, tariff: np.ndarray, lowest: np.ndarray
) -> Heating:
    controller = ts.MPC(
        model, DAY, disturbances=["outdoor", "sun"], bounds=(0, MOST_HEAT), rate_bounds=(-2, 2)
    )

    def heating(t: int, reading: float) -> float:
        # A plan runs along its bounds, so leave room for what cannot be foreseen.
        band = lowest[t:] + 0.2, 23.8
        return controller.step(
            reading, forecast=forecast[t:], price=tariff[t:], output_bounds=band
        )[0]

    return heating


def thermostat(lowest: np.ndarray) -> Heating:
    """On at 0.2 °C above the band's floor and off at 0.6, with a clock that runs an hour early."""
    on = False

    def heating(t: int, reading: float) -> float:
        nonlocal on
        on = reading < lowest[t : t + 5].max() + (0.6 if on else 0.2)
        return MOST_HEAT * on

    return heating


def draw(
    runs: dict[str, np.ndarray], titles: dict[str, str], tariff: np.ndarray, lowest: np.ndarray
) -> Figure:
    figure, days = Figure(figsize=(10, 6), layout="constrained"), np.arange(WEEK) / DAY
    indoor, *heats = figure.subplots(3, sharex=True, height_ratios=[2.5, 1, 1])
    indoor.fill_between(days, lowest, 24, step="post", color="#e3f1e6", label="comfort band")
    for axes, (name, run), colour in zip(heats, runs.items(), ["#d55e00", "#0072b2"], strict=True):
        indoor.plot(days, run[:, 2], color=colour, linewidth=1, label=name)
        axes.fill_between(
            days,
            MOST_HEAT * (tariff == tariff.max()),
            step="post",
            color="0.85",
            label="peak price",
        )
        axes.fill_between(days, run[:, 0], step="post", color=colour, linewidth=0)
        axes.set_title(titles[name], loc="left", fontsize=10)
        axes.set(ylabel="heat (kW)", ylim=(0, MOST_HEAT))
    indoor.set(ylabel="indoor (°C)", xlim=(0, 7))
    heats[-1].set_xlabel("day")
    handles = [*indoor.get_legend_handles_labels()[0], *heats[0].get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside upper center", ncols=4, frameon=False)
    return figure


def main() -> None:
    rng = np.random.default_rng(0)
    model, outside = identify(rng), weather(rng, WEEK + DAY)
    # The forecast is wrong by about 1 °C, and by a fifth of the sunshine.
    errors = lfilter([0.2], [1, -0.98], rng.normal(size=outside.shape), axis=0)
    forecast = np.column_stack(
        [outside[:, 0] + errors[:, 0], outside[:, 1] * (1 + errors[:, 1] / 5)]
    )
    hour = np.arange(len(outside)) * HOURS_A_SAMPLE % 24
    tariff = HOURS_A_SAMPLE * np.select([hour < 6, (hour >= 16) & (hour < 21)], [0.12, 0.45], 0.25)
    lowest = np.where((hour >= 7) & (hour < 23), 20.0, 18.0)

    heatings = {
        "thermostat": thermostat(lowest),
        "MPC": predictive(model, forecast, tariff, lowest),
    }
    runs, titles, tariff, lowest = {}, {}, tariff[:WEEK], lowest[:WEEK]
    for name, heating in heatings.items():
        runs[name] = live_in(heating, outside[:WEEK], np.random.default_rng(1))
        heat, _, air = runs[name].T
        discomfort = HOURS_A_SAMPLE * np.abs(air - np.clip(air, lowest, 24)).sum()
        titles[name] = (
            f"{name}: €{tariff @ heat:.0f} for {HOURS_A_SAMPLE * heat.sum():.0f} kWh, "
            f"{discomfort:.1f} °C·h outside the band"
        )
        print(titles[name])
    draw(runs, titles, tariff, lowest).savefig(Path(__file__).with_name("house.png"), dpi=110)


if __name__ == "__main__":
    main()
