"""The project's wall clock, on which every day has 24 hours. Its times count from the start of 1970."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from dq_assets.errors import ProjectError

HOUR = 3600
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Clock:
    zone: str

    def wall(self, instants: np.ndarray) -> np.ndarray:
        """From seconds since the epoch."""
        moments = pd.DatetimeIndex(np.asarray(instants, np.int64).astype("datetime64[s]"), tz="UTC")
        return np.asarray(moments.tz_convert(self.zone).tz_localize(None).to_numpy("datetime64[s]").astype(np.int64))

    def seconds(self, moment: datetime) -> float:
        return (moment.astimezone(ZoneInfo(self.zone)).replace(tzinfo=UTC) - _EPOCH).total_seconds()

    def hour(self, moment: datetime) -> int:
        return int(self.seconds(moment) // HOUR)

    def moment(self, seconds: float) -> datetime:
        return (_EPOCH + timedelta(seconds=round(seconds))).replace(tzinfo=ZoneInfo(self.zone)).astimezone(UTC)

    def start_of(self, hour: int) -> datetime:
        return self.moment(int(hour) * HOUR)

    def read(self, text: str, label: str) -> datetime:
        """A time that a user wrote. One with no zone is on this clock."""
        try:
            moment = datetime.fromisoformat(text.strip())
            if not 1900 < moment.year < 2200:
                raise ValueError
        except ValueError:
            raise ProjectError(
                f'{label} is "{text}", which is no time.', fix="Write one such as 2025-03-31T09:00."
            ) from None
        return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(self.zone))).astimezone(UTC)

    def spoken(self, moment: datetime) -> str:
        return f"{moment.astimezone(ZoneInfo(self.zone)):%a %Y-%m-%d %H:%M}"


def date_of(hour: int) -> date:
    return (_EPOCH + timedelta(hours=int(hour))).date()
