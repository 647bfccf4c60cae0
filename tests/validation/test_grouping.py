"""On made-up descriptors: an image is its source's look, its class's look and noise."""

from functools import partial

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from foldwise.errors import UserError
from foldwise.validation import grouping as groupings
from foldwise.validation.clusters import clusterings
from foldwise.validation.embedding import embed
from foldwise.validation.folds import assign_folds
from foldwise.validation.grouping import CLUSTERS, COPIES, GIVEN, SCENES, Grouping, matched_grouping
from foldwise.validation.matching import Distances

COUNT = 600
SOURCES, LABELS, ALONE = np.arange(COUNT) // 50, np.arange(COUNT) % 3, Grouping(COPIES, np.arange(COUNT))
LOOKS = np.random.default_rng(0).normal(size=(40, 32))


def described(sources, seed, offset=0):
    noise = np.random.default_rng(seed).normal(size=(len(sources), 32))
    return {"style": LOOKS[sources] + 2 * LOOKS[-1 - np.arange(len(sources)) % 3] + 0.6 * noise + offset}


def chosen_for(test, evident=(ALONE,)):
    spaces = embed(described(SOURCES, 1), test)
    distances, cluster = Distances(*spaces), partial(clusterings, spaces[0], LABELS, fewest=3)
    grouping = matched_grouping(evident, cluster, LABELS, distances, 5)
    return grouping, distances.match(grouping.groups, assign_folds(LABELS, grouping.groups, 5, 0))


def test_sources_that_nobody_named_are_found_when_the_test_sources_are_new():
    grouping, match = chosen_for(described(12 + np.arange(300) // 50, 2))
    assert grouping.kind == CLUSTERS and match.holds
    assert adjusted_rand_score(SOURCES, grouping.groups) > 0.9


def test_no_groups_are_made_when_the_test_set_shares_the_sources():
    grouping, match = chosen_for(described(np.arange(300) // 25, 2))
    assert grouping is ALONE and match.holds


@pytest.mark.parametrize(("first_test_source", "kind"), [(12, GIVEN), (0, COPIES)])
def test_a_recognised_column_gives_way_only_if_it_is_too_strict(first_test_source, kind):
    test = described(first_test_source + np.arange(300) // 25, 2)
    assert chosen_for(test, [Grouping(GIVEN, SOURCES), ALONE])[0].kind == kind


def test_a_shift_that_training_does_not_contain_is_seen():
    match = chosen_for(described(12 + np.arange(300) // 50, 2, offset=2))[1]
    assert not match.holds and match.shift > 0


def test_without_a_test_set_sources_that_lie_apart_are_kept_apart():
    clusters = clusterings(embed(described(SOURCES, 1), None)[0], LABELS, ALONE.groups, 3)
    assert adjusted_rand_score(SOURCES, groupings.cautious_grouping(ALONE, clusters, LABELS).groups) > 0.9


def test_clusters_never_split_the_groups_that_they_start_from():
    within = np.arange(COUNT) % 200
    found = clusterings(embed(described(SOURCES, 1), None)[0], LABELS, within, 3)
    assert found and all(np.array_equal(clustering.groups, clustering.groups[within]) for clustering in found)


def test_rare_classes_of_one_source_each_are_not_scattered_over_the_clusters():
    rare = np.arange(32) // 8
    sources, labels = np.append(SOURCES, 12 + rare), np.append(LABELS, 3 + rare)
    looks = {"style": LOOKS[sources] + 0.6 * np.random.default_rng(1).normal(size=(len(sources), 32))}
    found = clusterings(embed(looks, None)[0], labels, np.arange(len(labels)), 3)
    groups = min(found, key=lambda clustering: abs(clustering.groups.max() - 20)).groups
    assert adjusted_rand_score(rare, groups[COUNT:]) == 1


def test_copies_join_the_groups_that_were_given():
    given = ["a", "b", "c", "c", ""]
    groups = groupings.given_groups(np.array(given), np.array([0, 0, 0, 0, 1]), np.array([0, 0, 1, 2, 3]))
    assert np.array(groupings.group_names(Grouping(GIVEN, groups), given))[groups].tolist() == [
        "a",
        "a",
        "c",
        "c",
        "scene-3",
    ]


def test_one_camera_is_no_grouping():
    found = groupings.evident_groupings(None, Grouping(SCENES, np.zeros(4, int)), np.array([0, 0, 1, 2]))
    assert [grouping.kind for grouping in found] == [COPIES]


def test_copies_of_one_picture_cannot_be_validated():
    with pytest.raises(UserError, match="copies of one picture"):
        groupings.evident_groupings(None, Grouping(SCENES, np.zeros(3, int)), np.zeros(3, int))
