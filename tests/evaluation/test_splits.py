import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anytimerec.evaluation.splits import History, at_random, by_time, halve, leave_one_out

GUEST = 0
seeds = st.integers(0, 10**6)


def history(seed, lines=150):
    random = np.random.default_rng(seed)
    user_ids = [None, *(f"u{number}" for number in range(1, 25))]
    return History(random.integers(25, size=lines), random.integers(15, size=lines), random.random(lines), user_ids, 15)


def pairs(lines):
    return set(zip(lines.buyers.tolist(), lines.items.tolist(), strict=True))


def held_out(split):
    return {(int(split.users[row]), int(item)) for row, item in zip(*split.truth.nonzero(), strict=True)}


@given(seeds)
def test_time_split_tests_known_users_on_items_new_to_them(seed):
    whole = history(seed)
    split = by_time(whole)
    cut = np.sort(whole.times_s)[135]
    before, after = pairs(whole.only(whole.times_s < cut)), pairs(whole.only(whole.times_s >= cut))
    known = {buyer for buyer, _ in before} - {GUEST}
    assert pairs(split.train) == before
    assert held_out(split) == {(buyer, item) for buyer, item in after - before if buyer in known}


@given(seeds)
@pytest.mark.parametrize(
    ("protocol", "expected"), [(leave_one_out, lambda owned: owned > 1), (at_random, lambda owned: round(owned / 5))]
)
def test_drawn_items_leave_training_with_all_their_repeats(protocol, expected, seed):
    whole = history(seed)
    split = protocol(whole, seed)
    assert held_out(split) == pairs(whole) - pairs(split.train)
    for buyer in range(25):
        owned = sum(owner == buyer for owner, _ in pairs(whole))
        assert sum(owner == buyer for owner, _ in held_out(split)) == (0 if buyer == GUEST else expected(owned))


def test_the_seed_alone_decides_the_draw():
    first, again, other = (held_out(leave_one_out(history(0), seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_a_sample_of_users_is_the_first_by_checksum():
    everyone = leave_one_out(history(0), 0).users
    first = sorted(everyone, key=lambda user: zlib.crc32(f"u{user}".encode()))[:5]
    assert leave_one_out(history(0), 0, max_users=5).users.tolist() == sorted(first)


def test_halving_keeps_half_of_the_pairs():
    whole, half = pairs(history(0)), pairs(halve(history(0), 0))
    assert half < whole
    assert len(half) == len(whole) // 2


def test_an_empty_history_has_no_test_users():
    empty = history(0, lines=0)
    assert [len(split.users) for split in (by_time(empty), leave_one_out(empty, 0), at_random(empty, 0))] == [0, 0, 0]
