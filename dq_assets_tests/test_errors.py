"""An error has a code, a place, a message and a fix."""

import pickle
from pathlib import Path

import pytest

from dq_assets.errors import DataError, DqError, Location, ProjectError, StorageError
from dq_assets.storage.delta.log import DamagedEntry

PLACE = Location("pipelines/orders.py", 14)


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (DqError("It broke."), "It broke."),
        (DqError("It broke.", Location("", 0)), "It broke."),
        (DqError("It broke.", PLACE, fix="Mend it."), "pipelines/orders.py:14: It broke. Mend it."),
        (DqError("It broke.\n", fix="Mend it."), "It broke.\nMend it."),
    ],
)
def test_the_text_is_the_place_the_message_and_the_fix(error, text):
    assert str(error) == text


def test_each_kind_has_a_code_unless_one_is_given():
    assert [kind("").code for kind in (DataError, ProjectError, StorageError)] == ["data", "project", "storage"]
    assert ProjectError("", code="unknown_table").code == "unknown_table"


@pytest.mark.parametrize(
    "error", [ProjectError("It broke.", PLACE, fix="Mend it.", code="own"), DamagedEntry(Path("0.json"), "is empty")]
)
def test_an_error_pickles_with_its_kind_and_its_fields(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_rewording_leaves_the_old_words_nowhere():
    error = DataError("secret is bad.", PLACE, fix="Drop secret.")
    error.reword(lambda text: text.replace("secret", "***"))
    assert str(error) == "pipelines/orders.py:14: *** is bad. Drop ***."
    assert "secret" not in repr((error, vars(error)))
