import math

import pytest

from tsgraft.report.verdict import judge


def verdict(ratios=(0.5, 0.5), coverages=(0.8, 0.8), stretches=50, has_intervals=True, naive=1.0, **scores):
    """For channels whose RMSE is `ratios` times the naive forecast's."""
    naive = naive if isinstance(naive, list) else [naive] * len(ratios)
    errors = [ratio**2 * base for ratio, base in zip(ratios, naive, strict=True)]
    scored = [n for n, error in enumerate(errors) if not math.isnan(error)]
    mse, naive_mse, coverage = (sum(x[n] for n in scored) / len(scored) for x in (errors, naive, coverages))
    overall = {"mse": mse, "mae": mse**0.5, "coverage_80": coverage}
    overall |= {"naive/mse": naive_mse, "naive/mae": naive_mse**0.5} | scores
    details = {
        "channels": [f"c{n}" for n in range(len(ratios))],
        "by_channel": {"mse": errors, "naive/mse": naive, "coverage_80": coverages},
    }
    return judge({f"test/{key}": value for key, value in overall.items()}, details, stretches, has_intervals)


def text_of(judged):
    return " ".join([judged.headline, judged.caveat, *(point.text for point in judged.points)])


@pytest.mark.parametrize(
    ("case", "tone", "words"),
    [
        ({}, "good", ["beat the naive forecast, and its intervals held", "50% below", "contained 80%"]),
        ({"ratios": (1.0, 1.0)}, "mixed", ["no better than the naive forecast, but its intervals held"]),
        ({"ratios": (1.2, 1.2)}, "poor", ["lost to the naive", "20% above"]),
        ({"ratios": (3.0, 3.0)}, "poor", ["3.0 times"]),
        ({"mae": 1.3}, "mixed", ["large errors only", "30% above"]),
        ({"coverages": (0.72, 0.72)}, "mixed", ["but its intervals were a little narrow"]),
        ({"coverages": (0.5, 0.5)}, "poor", ["too narrow", "contained 50%"]),
        ({"coverages": (0.95, 0.95)}, "mixed", ["wider than needed"]),
        ({"has_intervals": False, "coverages": (0, 0)}, "mixed", ["has no intervals"]),
        ({"stretches": 3}, "mixed", ["The test was short", "only 3 separate stretches"]),
        ({"ratios": (0.1, 1.2)}, "mixed", ["beat the naive", "better on 1 of 2 channels: “c1”"]),
        (
            {"coverages": (0.6, 1.0)},
            "mixed",
            ["intervals held", "under 65% of the values on 1 of 2 channels: “c0”"],
        ),
        ({"ratios": (0.5, math.nan)}, "mixed", ["no values for 1 of 2 channels: “c1”"]),
        ({"naive": [1.0, 0.0], "coverages": (0.8, 0.0)}, "good", ["contained 80%"]),
        (
            {"seasonal/mse": 1.0},
            "good",
            ["beat the seasonal naive", "50% below that of repeating the last season"],
        ),
        ({"seasonal/mse": 4.0}, "good", ["last value, and 75% below that of repeating the last season"]),
        ({"backbone/mse": 1.0}, "good", ["50% below that of the backbone alone."]),
        ({"backbone/mse": 0.16}, "mixed", ["The backbone alone did better", "25% above"]),
        ({"mse": math.inf}, "poor", ["Do not use"]),
    ],
)
def test_verdict_says_what_the_scores_show(case, tone, words):
    judged = verdict(**case)
    assert judged.tone == tone
    assert [phrase for phrase in words if phrase not in text_of(judged)] == []


def test_only_the_worst_of_many_channels_are_named():
    text = text_of(verdict([0.1] * 90 + [1.1 + n / 10 for n in range(10)], [0.8] * 100))
    assert "10 of 100 channels, above all “c99”, “c98”, “c97”." in text
