"""Checks that bad input is refused as a user should see it."""

from contextlib import contextmanager

import pytest

from dlshogi_py.util.errors import UserError


@contextmanager
def refused(match):
    with pytest.raises(UserError, match=match) as caught:
        yield caught
    assert len(str(caught.value).splitlines()) == 1
