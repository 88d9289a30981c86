import pytest

from measurefit.limits import Limits
from measurefit.problems import InputError, LimitError
from measurefit.tables.dataset.labels import find_class, read_labels


def labels_of(uploads, cells, limits=None):
    table = uploads.upload("x,y\n" + "".join(f"1.5,{cell}\n" for cell in cells))
    return read_labels(table, "Y ", limits or Limits())


@pytest.mark.parametrize(
    ("cells", "classes", "codes"),
    [
        (["+1", "-1", "1.0"], [-1, 1], [1, 0, 1]),
        (["10", "9"], [9, 10], [1, 0]),
        (["0.5", "1"], [0.5, 1.0], [0, 1]),
        (["TRUE", "false"], [False, True], [1, 0]),
        (["True", "False", "1", "0", "1", "0"], [False, True], [1, 0, 1, 0, 1, 0]),
        (["1", "0"] * 40 + ["TRUE"], [False, True], [1, 0] * 40 + [1]),
        (["1.0", "0.0", "1.0", "yes", "no", "NA"], ["no", "yes"], [1, 0, 1, 1, 0, -1]),
        (["yes", "no", "1", "0", "maybe"], ["maybe", "no", "yes"], [2, 1, 2, 1, 0]),
        (["0", "1", "2", "no"], ["0", "1", "2", "no"], [0, 1, 2, 3]),
        (["007", "010"], ["007", "010"], [0, 1]),
        (["None", "Minor"], ["Minor", "None"], [1, 0]),
        (["EU", "NA", "APAC"], ["APAC", "EU", "NA"], [1, 2, 0]),
        (["YES", "NA", "NO"], ["NO", "YES"], [1, -1, 0]),
        (["M", "NA", "B"], ["B", "M"], [1, -1, 0]),
        (["up", "", "down", "?"], ["down", "up"], [1, -1, 0, -1]),
    ],
)
def test_classes_keep_their_type_and_missing_values_are_no_class(uploads, cells, classes, codes):
    labels = labels_of(uploads, cells)
    assert (repr(labels.classes), labels.codes.tolist()) == (repr(classes), codes)


def test_spellings_of_a_label_are_one_class_with_a_warning(uploads, small_blocks):
    labels = labels_of(uploads, ["Sick", "sick ", "well"] * 20 + ["SICK", "Sick"])
    assert (labels.classes, labels.codes.tolist()) == (["Sick", "well"], [0, 0, 1] * 20 + [0, 0])
    assert "'Sick', 'sick ', 'SICK' as 'Sick'" in labels.warnings[0].message


def test_rows_with_no_label_are_counted(uploads):
    [warning] = labels_of(uploads, ["up", "", "down", "NA"]).warnings
    assert "2 of 4" in warning.message


@pytest.mark.parametrize("cells", [[n / 7 for n in range(300)], range(300), [f"u{n}" for n in range(300)]])
def test_a_quantity_or_an_id_is_no_target(uploads, cells):
    with pytest.raises(InputError, match="not a classification target"):
        labels_of(uploads, cells)


def test_too_many_classes_are_refused_by_the_limit(uploads):
    with pytest.raises(LimitError, match="MAX_CLASSES"):
        labels_of(uploads, "abcd" * 5, Limits(max_classes=3))


def test_a_misspelled_target_gets_a_suggestion(uploads):
    with pytest.raises(InputError, match="Did you mean 'churned'"):
        read_labels(uploads.upload("x,churned\n1,a\n"), "churnd", Limits())


@pytest.mark.parametrize(
    ("classes", "label", "index"),
    [
        *(([-1, 1], label, 1) for label in ("1", "+1", 1.0, " 1.0")),
        ([False, True], "TRUE", 1),
        ([False, True], 0, 0),
        (["No", "Yes"], " yes", 1),
        (["No", "Yes"], True, 1),
        (["007", "010"], 10, 1),
        (["A", "a"], "a", 1),
        (["EU", "NA"], "na", 1),
        ([0, 1], "2", None),
        (["up", "down"], "", None),
    ],
)
def test_a_label_is_read_with_the_type_of_the_target(classes, label, index):
    assert find_class(classes, label) == index
