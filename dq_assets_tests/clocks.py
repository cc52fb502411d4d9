"""Batches that are made while the clock says an earlier time."""

from contextlib import contextmanager
from datetime import datetime, timedelta
from unittest import mock

from dq_assets.pipeline import commit
from dq_assets.pipeline.records import events


@contextmanager
def clock_back(hours):
    class Earlier(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - timedelta(hours=hours)

    time = mock.Mock(time_ns=lambda: int(Earlier.now().timestamp() * 1e9))
    with mock.patch.multiple(events, datetime=Earlier, time=time), mock.patch.object(commit, "datetime", Earlier):
        yield
