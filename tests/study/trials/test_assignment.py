import random
from collections import Counter

import pytest

from jaxdial.study.trials.assignment import Assignment
from jaxdial.study.trials.checks import is_due
from jaxdial.study.trials.units import Units
from tests.study.trials.helpers import reply_set


def crowd(assignment, people, stamina, at_once=5, leaving=0.0, seed=0):
    """The places that were rated. Each annotator does one of `stamina`, and some are `leaving`."""
    rng, rated, left_to_do, waiting = random.Random(seed), [], {}, list(range(people))
    while waiting or left_to_do:
        while waiting and len(left_to_do) < at_once:
            left_to_do[f"a{waiting.pop()}"] = rng.choice(stamina)
        annotator = rng.choice(list(left_to_do))
        if not left_to_do[annotator] or not assignment.has_room(annotator):
            del left_to_do[annotator]
            continue
        place = assignment.choose(annotator, rng)
        assert assignment.is_free(place)
        assignment.take(place)
        left_to_do[annotator] -= 1
        if rng.random() < leaving:
            assignment.free(place)
        else:
            rated.append(place)
    return rated


def spread(counts, keys):
    return max(counts[key] for key in keys) - min(counts[key] for key in keys)


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("ratings", [1, 3])
def test_each_unit_gets_its_ratings_from_different_annotators(pairs, ratings):
    replies = reply_set(4, 9)
    del replies.replies["system-2"]["5"]
    units = Units(replies, pairs)
    assignment = Assignment(units.queues, ratings)
    rated = crowd(assignment, 80, [1, 4, 30], leaving=0.2)
    assert len(set(rated)) == len(rated)
    expected = {(unit.item.id, unit.systems): ratings for unit in units}
    assert Counter((place.item, place.group) for place in rated) == expected
    assert not assignment.has_room(None)


@pytest.mark.parametrize(("systems", "pairs"), [(2, False), (5, False), (4, True), (25, True)])
def test_a_study_that_stops_early_is_balanced_and_has_rated_the_first_units(systems, pairs):
    units = Units(reply_set(systems, 200), pairs)
    rated = crowd(Assignment(units.queues, 3), 30, [1, 2, 10, 25])
    assert spread(Counter(place.group for place in rated), units.queues) <= 2
    by_system = Counter(system for place in rated for system in place.group)
    assert spread(by_system, units.replies.systems) <= 3
    for annotator in {place.annotator for place in rated}:
        own = Counter(place.group for place in rated if place.annotator == annotator)
        assert spread(own, units.queues) <= 1
    for group, queue in units.queues.items():
        begun = {place.item for place in rated if place.group == group}
        assert begun == set(queue[: len(begun)])


@pytest.mark.parametrize("at_once", [1, 8])
@pytest.mark.parametrize("ratings", [2, 3])
def test_annotators_are_linked_by_units_in_common(at_once, ratings):
    """In plain order, each few annotators would rate the same units and share none with others."""
    rated = crowd(Assignment(Units(reply_set(3, 500), True).queues, ratings), 40, [12], at_once)
    linked = {rated[0].annotator}
    for _ in range(40):
        theirs = {(place.item, place.group) for place in rated if place.annotator in linked}
        linked = {place.annotator for place in rated if (place.item, place.group) in theirs}
    assert len(linked) == 40


def test_a_unit_that_is_left_is_the_next_again_and_a_restart_forgets_nothing():
    queues, rng = Units(reply_set(1, 50), False).queues, random.Random(0)
    assignment = Assignment(queues, 1)
    first, *others = crowd(assignment, 1, [5])
    assignment.free(first)
    for state in (assignment, Assignment(queues, 1, others)):
        assert state.choose("another", rng).item == first.item
        assert not state.is_free(others[0]._replace(annotator="another"))


def test_one_check_falls_anywhere_in_each_run():
    rng, places = random.Random(0), Counter()
    for _ in range(300):
        checked = []
        for rated in range(10):
            if is_due(rated, len(checked), 5, rng):
                checked.append(rated)
        assert [rated // 5 for rated in checked] == [0, 1]
        places.update(checked)
    assert all(35 < places[rated] < 85 for rated in range(10))  # 60, with an sd of 7
