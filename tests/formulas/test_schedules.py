import pytest

from ranvier.formulas.schedules import Adaptive, Cosine, Harmonic, InverseScaling, Schedule


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (Schedule(6), [6, 6, 6]),
        (Harmonic(6), [6, 3, 2]),
        (Cosine(8, epochs=3), [8, 6, 2, 0]),
        (InverseScaling(6, power=0.5), [6, 3, 6 / 7**0.5]),
        (Adaptive(6), [6, 6, 6]),
    ],
)
def test_known_rates(schedule, rates):
    found = [schedule.rate(epoch, rows=3 * epoch, cuts=0) for epoch in range(len(rates))]
    assert found == pytest.approx(rates)


def test_only_the_adaptive_schedule_answers_a_stall_and_not_for_ever():
    assert not Harmonic(1).can_cut(0)
    schedule = Adaptive(1e-4)
    assert [schedule.rate(9, 9, cuts) for cuts in range(4)] == pytest.approx(
        [1e-4, 2e-5, 4e-6, 8e-7]
    )
    assert [schedule.can_cut(cuts) for cuts in range(4)] == [True, True, True, False]


def test_a_steep_power_gives_zero_rather_than_overflowing():
    assert InverseScaling(1, power=1000).rate(1, 10**6, 0) == 0
