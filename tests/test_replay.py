"""The replay of recorded runs, on rounds whose length can be worked out by hand."""

import pytest
from replay import Overhead, Recording, Step, grown, replay

FREE = Overhead(0, 0)
PASS_AND_FIT = [
    *(Step("radii", "block", [], seconds=2) for _ in range(8)),
    Step("radii", "merge", list(range(8)), seconds=1),
    Step("fit", "single", [8], seconds=5),
]


@pytest.mark.parametrize(("workers", "seconds"), [(1, 22), (2, 14), (3, 12), (100, 8)])
def test_blocks_are_shared_out_and_what_follows_them_is_not(workers, seconds):
    assert replay(Recording([PASS_AND_FIT], client_seconds=3), workers, FREE)[0] == 3 + seconds


def test_a_larger_corpus_has_more_blocks_and_a_deeper_tree_but_one_fit():
    total, alone = replay(Recording([grown(PASS_AND_FIT, 64)]), 512, FREE)
    assert (total, alone["fit"], alone["radii"]) == (2 + 3 * 1 + 5, 5, 1)


def test_work_that_is_queued_behind_a_fit_hides_it():
    steps = [*PASS_AND_FIT, *(Step("own fits", "block", [], seconds=1) for _ in range(6))]
    assert replay(Recording([steps]), 2, FREE)[0] == replay(Recording([PASS_AND_FIT]), 2, FREE)[0]


def test_no_number_of_workers_outruns_the_client():
    steps = [Step("survey", "block", [], sending_seconds=0.5, seconds=1) for _ in range(100)]
    assert replay(Recording([steps]), 1000, Overhead(scheduler=0.25, worker=0.5))[0] == 100 * 0.75 + 1.5
