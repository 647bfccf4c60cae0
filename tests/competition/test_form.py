import pytest

from foldwise.errors import UserError


@pytest.mark.parametrize(("column", "positive"), [("label", "dog"), ("Cat", "cat"), ("is_cat", "cat")])
def test_lone_probability_column(column, positive, labelled, sample, read):
    labelled(label=["dog", "cat"] * 2)
    sample(column, "0.5")
    competition = read()
    assert (competition.form.kind, competition.form.column_classes) == ("binary", (positive,))
    assert any("log loss, assumed" in note for note in competition.notes)


def test_column_of_zeros_needs_the_metric(labelled, sample, read):
    labelled(label=["dog", "cat"] * 2)
    sample("label", "0")
    with pytest.raises(UserError, match="--metric auc"):
        read()
    assert read(metric="AUC").form.kind == "binary"
    assert dict(read(metric="accuracy").form.spellings) == {"cat": "0", "dog": "1"}


def test_two_named_labels_need_no_metric(labelled, sample, read):
    labelled(label=["dog", "cat"] * 2)
    sample("label", "cat")
    assert (read().form.kind, read().metric) == ("label", "accuracy")


def test_ranking_is_as_long_as_the_sample(labelled, sample, read):
    labelled(label="abcda")
    sample("label", "a b c")
    assert (read().form.top, read().metric) == (3, "map3")
    assert read(metric="MAP@2").form.top == 2


@pytest.mark.parametrize("columns", ["10,1,2", "c10,c1,c2", "Class_10,Class_1,Class_2"])
def test_columns_are_matched_by_name(columns, labelled, sample, read):
    labelled(label=[1, 2, 10, 1])
    sample(columns, "0.3,0.3,0.4")
    assert read().form.column_classes == ("10", "1", "2")


def test_id_need_not_come_first_and_a_saved_index_is_dropped(labelled, put, read):
    labelled(label=["cat", "dog"] * 2)
    put("test/t1.jpg")
    put("sample_submission.csv", text=",DOG,ID,CAT\n0,0.5,t1,0.5\n")
    form = read().form
    assert (form.header, form.id_column, form.column_classes) == (("DOG", "ID", "CAT"), "ID", ("dog", "cat"))


def test_class_that_only_the_sample_names_is_kept(labelled, sample, read):
    labelled(label="acac")
    sample("a,b,c", "0,0,1")
    assert read().classes == ("a", "b", "c")


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("a,b,d", "0,0,1", "no column for the training labels c"),
        ("a,b,c,a", "0,0,1,1", "twice"),
        ("label", "0.5", "labels have 3 classes"),
        ("rle_mask", "1 1", "segmentation"),
        ("PredictionString", "1 0 0 5 5", "object detection"),
    ],
)
def test_sample_that_does_not_fit_is_explained(columns, cells, message, labelled, sample, read):
    labelled(label="abca")
    sample(columns, cells)
    with pytest.raises(UserError, match=message):
        read()


def test_without_a_sample_the_metric_decides(labelled, read):
    labelled(label=["id", "x", "id"])
    assert read().form.header == ("image_id", "id", "x")
    assert read(metric="f1").form.header == ("id", "label")
    with pytest.raises(UserError, match="--metric rsme is unknown"):
        read(metric="rsme")


@pytest.mark.parametrize(("header", "cells"), [("label", "cat"), ("label", "0.5"), ("cat,dog", "0.5,0.5")])
def test_a_column_of_remarks_in_the_sample_is_left_out_and_named(header, cells, labelled, sample, read):
    labelled(label=["dog", "cat"] * 2)
    sample(header, cells)
    clean = read().form
    sample(f"{header},Remarks", f"{cells},checked")
    assert read().form == clean and any("as remarks: Remarks" in note for note in read().notes)
