"""The one judge of growth, on series whose shape is known."""

import random

import pytest

from unleak._growth.shapes import Shape, classify

SEEDS = pytest.mark.parametrize("seed", range(40))


def steps_read(chance, steps):
    """Each of the first, and then ever more rarely, as the probe reads them."""
    step, thinning = 1, chance.choice([12, 32, steps])
    while step < steps:
        yield step
        step += 1 if step < 128 else max(step // thinning, 1)


def judged(seed, amount_at, **options):
    chance = random.Random(seed)
    steps, rate = chance.randint(200, 3000), chance.randint(1, 999)
    series = [(n, amount_at(n, steps, chance) * rate) for n in steps_read(chance, steps)]
    return classify(series, **options), rate, steps


@SEEDS
def test_a_rise_is_found_under_noise_and_beside_jumps(seed):
    def amount(step, steps, chance):
        jumps = 5 * steps * ((step > 3) + (step > 0.9 * steps))
        return step + jumps + chance.randint(0, 5)

    course, rate, _ = judged(seed, amount)
    assert (course.shape, course.rate) == (Shape.RISING, pytest.approx(rate, rel=0.2))


@SEEDS
def test_a_rise_is_found_under_a_sawtooth_as_high_as_itself(seed):
    course, rate, _ = judged(seed, lambda step, steps, dice: step + steps * (dice.random() < 0.15))
    assert (course.shape, course.rate) == (Shape.RISING, pytest.approx(rate, rel=0.2))


@SEEDS
def test_a_late_rise_has_its_own_rate_and_onset(seed):
    course, rate, steps = judged(seed, lambda step, steps, _: max(step - steps // 2, 0))
    assert (course.shape, course.rate) == (Shape.RISING, pytest.approx(rate))
    assert course.onset == pytest.approx(steps / 2, rel=0.15)


@SEEDS
@pytest.mark.parametrize(
    ("amount", "shape"),
    [
        (lambda step, steps, _: 7, Shape.LEVEL),
        (lambda step, steps, _: min(step, steps * 2 // 3), Shape.STOPPED),
        (lambda step, steps, _: (step > 3) + (step > steps * 0.8), Shape.STOPPED),
        (lambda step, steps, _: round(99 * (1 - 0.01 ** (step / steps))), Shape.STOPPED),
        (lambda step, steps, _: step % 37, Shape.SAWTOOTH),
        (lambda step, steps, _: step % (steps // 2 + 1), Shape.SAWTOOTH),
    ],
    ids=["level", "fills", "two jumps", "cache", "short teeth", "two epochs"],
)
def test_what_only_looks_like_a_leak(seed, amount, shape):
    assert judged(seed, amount)[0].shape is shape


def test_a_rise_in_bursts_has_the_rate_of_whole_periods():
    assert classify((step, step // 10 * 500) for step in range(48)).rate == 50


def test_a_rise_through_most_of_the_run_counts_although_it_is_freed():
    course = classify((step, step * (step < 90)) for step in range(100))
    assert (course.shape, course.rate, course.last_gain) == (Shape.RISING, 1, 89)


def test_a_slow_rise_after_a_fast_one_counts_once_it_matters():
    series = [(step, 100 * min(step, 30) + step) for step in range(200)]
    assert [classify(series, matters=each).rises for each in (50, 500)] == [True, False]


def test_the_last_tooth_of_a_sawtooth_is_not_its_floor():
    warm_up = [(1, 0), *((step, 400) for step in range(2, 8))]
    teeth = [(step, 3300 + step + 2800 * bool(step % 8)) for step in range(8, 160)]
    assert classify(warm_up + teeth).rate < 2


@SEEDS
def test_troughs_that_sparse_readings_miss_are_no_rise_even_under_noise(seed):
    """Gradients are freed every eighth step, and no late reading lands on one."""
    chance = random.Random(seed)
    steps = [*range(1, 82), *(step for step in range(87, 160, 7) if step % 8)]
    warm_up = {step: 400 * (step > 1) + 2800 * (step > 7) + step for step in steps}
    series = [(n, warm_up[n] + 2700 * (n > 8 and n % 8 > 0) + chance.randint(0, 12)) for n in steps]
    assert classify(series).rate < 2
