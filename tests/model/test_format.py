import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from anytimerec.model import format as model_format
from anytimerec.model.format import CorruptModelError, ModelFile, NewerModelError
from anytimerec.model.model import Model
from anytimerec.model.settings import Settings
from anytimerec.model.table import Table


def encode(model, base=None):
    return ModelFile.of(model, base).encode()


def parse(parts):
    return ModelFile.parse(memoryview(bytearray().join(parts)))


def sample():
    table = Table().put([2, 0], sparse.csr_array(np.array([[1, 0, 0], [0, 2, 3]], np.float32)))
    return Model(Settings(), 3, {"table": table}, {"grid": np.eye(2), "none": np.zeros(0)}, {"note": [1]})


@given(st.lists(st.tuples(st.sets(st.integers(0, 7)), st.sampled_from(["memory", "base", "delta"])), max_size=8))
def test_a_table_equals_its_dense_twin_through_any_puts_and_files(steps):
    random, dense, built = np.random.default_rng(0), np.zeros((8, 8), np.float32), np.zeros(8, bool)
    base = parse(encode(Model(Settings(), 8)))
    model = base.model()
    for items, medium in steps:
        items = random.permutation(list(items)).astype(int)
        dense[items], built[items] = random.integers(0, 3, (len(items), 8)), True
        model.tables["table"] = model.table("table").put(items, sparse.csr_array(dense[items]))
        if medium == "base":
            base = parse(encode(model))
            model = base.model()
        elif medium == "delta":
            model = parse(encode(model, base)).model(base)
        np.testing.assert_array_equal(model.table("table").whole(8).toarray(), dense)
        np.testing.assert_array_equal(model.table("table").built(8), built)


def test_arrays_and_notes_come_back():
    model = parse(encode(sample())).model()
    assert (model.settings, model.item_count, model.notes) == (Settings(), 3, {"note": [1]})
    np.testing.assert_array_equal(model.arrays["grid"], np.eye(2))


def test_any_flipped_byte_or_cut_is_noticed():
    sound = bytearray().join(encode(sample()))
    for at in range(len(sound)):
        for damaged in sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]:
            with pytest.raises(CorruptModelError):
                parse([damaged])


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(model_format, "FORMAT", model_format.FORMAT + 1)
        parts = encode(sample())
    with pytest.raises(NewerModelError, match="upgrade"):
        parse(parts)


@pytest.mark.parametrize("weight", [np.nan, np.inf, -1])
def test_a_malformed_row_never_enters_a_table(weight):
    with pytest.raises(ValueError, match="weight"):
        Table().put([0], sparse.csr_array(np.array([[0, weight]], np.float32)))
