"""Simulate how often each method's 95% interval holds the truth when start times are correlated.

Run as `python -m benchmarks.interval_coverage`. It prints the tables of docs/scorecard.md.
"""

import click
import numpy as np
from scipy.signal import lfilter

from probworks.science.verification import api as pv
from probworks.science.verification.aggregation import COUNT, PART, WEIGHTS
from probworks.science.verification.field import START, Field
from probworks.science.verification.inference import Sample, q_values

ALPHA, SCATTER, CELLS = 0.05, 0.3, 100
PROCESSES = {
    "independent": [],
    "AR(1) 0.3": [0.3],
    "AR(1) 0.6": [0.6],
    "AR(2) 0.5, 0.2": [0.5, 0.2],
    "AR(1) 0.9": [0.9],
}


def methods(starts, seed):
    draws = {"replicates": 500, "seed": seed}
    weeks = (np.arange(starts) // 7).tolist()
    bootstraps = (
        pv.bootstrap_iid(**draws),
        pv.bootstrap_cluster(weeks, **draws),
        pv.bootstrap_stationary(**draws),
    )
    return [pv.t_iid(), pv.t_ar2(), pv.t_hac(), *bootstraps]


def series(rng, coefficients, starts, count):
    """[start, count] of a stationary autoregression with unit variance."""
    poles, warm_up = [1, *np.negative(coefficients)], 100
    gain = np.linalg.norm(lfilter([1], poles, np.eye(1, 1000)[0]))
    noise = rng.standard_normal((count, warm_up + starts))
    return lfilter([1 / gain], poles, noise)[:, warm_up:].T


def paired_rmse(rng, coefficients, starts, count, ratio):
    """Two models whose log-normal MSEs share half their variance; the true RMSEs are `ratio`, 1."""
    weather, sides = series(rng, coefficients, starts, count), []
    for rmse in (ratio, 1):
        z = (weather + series(rng, coefficients, starts, count)) / np.sqrt(2)
        mse = rmse**2 * np.exp(SCATTER * z - SCATTER**2 / 2)
        sums = Field(np.stack(np.broadcast_arrays(mse, 1, 1)), [PART, START, "trial"])
        sides.append(sums.labelled(part=["mse", WEIGHTS, COUNT], init_time=np.arange(starts)))
    return Sample(sides, pv.rmse().finish)


def coverage(coefficients, starts, trials, seed):
    """By method, the share of intervals that hold the true difference. A NaN interval does not."""
    sample = paired_rmse(np.random.default_rng(seed), coefficients, starts, trials, 1.05)
    found = {method.name: method(sample, ALPHA) for method in methods(starts, seed)}
    return {
        name: np.mean((each["lower"].values <= 0.05) & (each["upper"].values >= 0.05))
        for name, each in found.items()
    }


def false_marks(coefficients, starts, cards, seed):
    """The share of scorecards of two equally good models that mark any cell."""
    sample = paired_rmse(np.random.default_rng(seed), coefficients, starts, cards * CELLS, 1)
    found = {}
    for method in (pv.t_hac(), pv.t_ar2(), pv.t_iid()):
        p = method(sample, ALPHA)["p_value"].values.reshape(cards, CELLS)
        found = found or {"t_hac, uncontrolled": np.mean((p <= ALPHA).any(axis=1))}
        found[method.name] = np.mean([(q_values(card) <= ALPHA).any() for card in p])
    return found


def _table(measure, lengths, count, seed):
    rows = [(name, starts) for name in PROCESSES for starts in lengths]
    for number, (name, starts) in enumerate(rows):
        found = measure(PROCESSES[name], starts, count, seed + number)
        if not number:
            click.echo(f"| Errors | Starts | {' | '.join(found)} |")
            click.echo("| --- " + "| ---: " * (len(found) + 1) + "|")
        click.echo(
            f"| {name} | {starts} | {' | '.join(f'{100 * x:.1f}' for x in found.values())} |"
        )


@click.command(help=__doc__)
@click.option("--trials", default=4000, help="Intervals for each row of the first table.")
@click.option("--cards", default=400, help="Scorecards for each row of the second.")
@click.option("--seed", default=1)
def main(trials, cards, seed):
    _table(coverage, (30, 120, 730), trials, seed)
    click.echo()
    _table(false_marks, (30, 120), cards, seed)


if __name__ == "__main__":
    main()
