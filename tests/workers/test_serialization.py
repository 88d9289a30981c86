import msgpack
import numpy as np
import pytest

from measurefit.arrays import SparseRows
from measurefit.learn.executor import add
from measurefit.learn.measures.counts import F1
from measurefit.learn.mkl.problem import Convergence, SolverSettings
from measurefit.learn.shards import BinaryProblem, Features
from measurefit.specification.lp_mkl_params import LpMklParams
from measurefit_workers.protocol.serialization import FUNCTION, Serializer


def sent(value, sender=None, receiver=None):
    [(digest, blobs)] = (sender or Serializer()).payloads([value])

    def blob(name):
        return (receiver or Serializer()).unpack(blobs[name], blob)

    return blob(digest)


@pytest.mark.parametrize(
    "value",
    [
        [None, True, -(2**63), float("inf"), "\ud800é", b"\0", (1, [2, (3,)]), {(1, 2): "a", 3: ()}],
        [np.float32(0.1), np.float64(0.1), np.int8(-3), np.bool_(True)],
        [BinaryProblem(1, (0, 2)), Convergence(1.0, 0.5, 3), F1(), add, Features.stack],
        LpMklParams.model_validate({"lambda": 2, "C": [1, 2], "kernels": [{"type": "rbf"}]}),
    ],
)
def test_a_value_comes_back_equal_and_of_the_same_types(value):
    assert sent(value) == value
    assert repr(sent(value)) == repr(value)


@pytest.mark.parametrize("array", [np.arange(6000.0).reshape(2, -1).T, np.arange(9)[::-2], np.empty((0, 3), np.int8)])
def test_an_array_keeps_its_type_and_layout_and_can_be_written(array):
    copy = sent(array)
    np.testing.assert_array_equal(copy, array, strict=True)
    assert (copy.flags.fnc, copy.flags.writeable, copy.flags.aligned) == (array.flags.fnc, True, True)


def test_what_two_values_share_is_one_blob():
    first, second = Serializer().payloads([(index, SparseRows.empty(10_000)) for index in range(2)])
    assert sum(map(len, (first.blobs | second.blobs).values())) < 81_000


def test_another_try_packs_the_same_bytes_under_its_own_deadline():
    [first], [second] = (
        Serializer(deadline).payloads([SolverSettings(2.0, 1.0, 0.1, deadline)]) for deadline in (100.0, 200.0)
    )
    assert first == second
    assert sent(SolverSettings(2.0, 1.0, 0.1, 100.0), Serializer(100.0), Serializer(200.0)).deadline == 200.0


@pytest.mark.parametrize("value", [lambda: 0, np.sum, {1}, np.array([None]), pytest.approx])
def test_what_could_not_be_read_back_is_refused_by_the_sender(value):
    with pytest.raises(TypeError):
        Serializer().pack(value)


@pytest.mark.parametrize(
    "name", ["math:sqrt", "measurefit.learn.executor:reduce", "measurefit.learn.executor:time.time"]
)
def test_only_names_that_measurefit_defines_are_looked_up(name):
    with pytest.raises(TypeError, match="of measurefit"):
        Serializer().unpack(msgpack.packb(msgpack.ExtType(FUNCTION, msgpack.packb(name))))


def test_list_can_be_a_reduce():
    assert Serializer().unpack(Serializer().pack(list)) is list
