"""What the figures are said to mean."""

import numpy as np
import pytest
from helpers import linear_model

from pyimagesearch.classifier import Classifier
from pyimagesearch.cli import scoreboard
from pyimagesearch.datasets.splits import from_arrays
from pyimagesearch.errors import InputError
from pyimagesearch.robustness import evaluate
from pyimagesearch.robustness.guessing import skill
from pyimagesearch.robustness.report import Result
from pyimagesearch.robustness.trust import check_square

LABELS = (np.arange(1000) % 20 == 19).astype(int)  # 95% are class 0
IMAGES = (0.2 + 0.6 * LABELS).reshape(-1, 1, 1, 1).repeat(2, 2)


def brightness_model(slope):
    kernel, bias = np.array([[0, slope]] * 2), np.array([0.01, -slope])
    return linear_model(kernel, bias, (1, 2, 1))


def test_kappa_is_cohens():
    # Of 50 cases, two judges both accept 20 and both reject 15: (0.7 - 0.5) / (1 - 0.5)
    first, second = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [20, 5, 10, 15], axis=1)
    assert skill(first, second, 2).kappa == pytest.approx(0.4)


@pytest.mark.parametrize("shares", [(1, 0), (0.95, 0.05), (0.5, 0.5)])
def test_every_way_of_guessing_is_guessing(shares):
    assert skill(np.random.choice(2, 1000, p=shares), LABELS, 2).guesses


@pytest.mark.parametrize("limit", [None, 5])
def test_always_naming_the_largest_class_is_refused_and_knowing_better_is_not(limit):
    with pytest.raises(InputError, match=r"guessing .* largest class has 95\.0%"):
        evaluate(Classifier(brightness_model(0), (0, 1)), (IMAGES, LABELS), limit=limit)
    report = evaluate(Classifier(brightness_model(1), (0, 1)), (IMAGES, LABELS), limit=limit)
    assert report.results[0].robust_accuracy == 1
    assert [text.split(":")[0] for text in report.warnings] == [
        "apgd-t used the plain difference of logits"
    ]


def test_square_is_measured_against_the_survivors():
    result = Result(0.1, {"pgd": 0.2, "square": 0.1, "min-norm": 0.1}, np.zeros(1000), None)
    assert "Square broke 50.0% of the images that" in check_square(result)[0]


@pytest.mark.parametrize(("count", "is_exact"), [(150, True), (600, False)])
def test_the_table_shows_an_estimate_as_a_range(
    digit_classifier, mnist, count, is_exact, short_waves
):
    test = from_arrays(*next(mnist.test.first(count).chunks()))
    row, _ = scoreboard.score(
        digit_classifier, digit_classifier, test, 0.05, seed=0, progress=False, sample=150
    )
    cell = scoreboard.table({"model": row}).splitlines()[1].split()[5]
    assert 0 < row["all_attacks_low"] <= row["all_attacks_high"] <= row["fresh_pgd"]
    assert (cell == f"{row['all_attacks']:.2%}", "-" not in cell) == (is_exact, is_exact)
