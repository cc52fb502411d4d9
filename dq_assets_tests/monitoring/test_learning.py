"""The bands and the rhythm, on series whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest

from dq_assets.monitoring.learning.nulls import null_bands
from dq_assets.monitoring.learning.rhythm import learn_rhythm
from dq_assets.monitoring.learning.volumes import volume_bands

DAYS = np.arange(140)
WEEK = np.array([1, 1.1, 1, 1.05, 0.9, 0.4, 0.3])[DAYS % 7]
NOISE = np.random.default_rng(1).lognormal(0, 0.06, len(DAYS))
HOUR, DAY = 3600, 86400
ORDINARY = {
    "steady": 1000 * WEEK * NOISE,
    "constant": np.full(len(DAYS), 50),
    "growing": 1000 * WEEK * 1.02**DAYS * NOISE,
    "shrinking": 1e6 * WEEK * 0.98**DAYS * NOISE,
    "closed at weekends": 1000 * NOISE * (DAYS % 7 < 5),
    "weekly": 1000 * NOISE * (DAYS % 7 == 2),
    "every third day": 1000 * NOISE * (DAYS % 3 == 0),
    "after a pilot week": np.where(DAYS < 7, 10, 1000 * NOISE),
    "after a launch": np.minimum(1000, 20 * 1.5**DAYS) * NOISE,
    "growing no more": 1000 * 1.02 ** np.minimum(DAYS, 50) * NOISE,
    "with one large day": np.where(DAYS == 5, 1800, 1000),
    "with a sale of ten days": 1000 * WEEK * NOISE * np.where((DAYS >= 60) & (DAYS < 70), 3, 1),
    "tripled for good": 1000 * WEEK * NOISE * np.where(DAYS < 60, 1, 3),
}


def alarm_days(counts):
    return [day for day, band in enumerate(volume_bands(np.round(counts).tolist())) if band and band.is_alarm]


def with_days(counts, days, factor):
    return np.where(np.isin(DAYS, days), counts * factor, counts)


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_series_alarms_only_on_the_day_that_is_halved(name):
    counts = ORDINARY[name]
    day = int(np.flatnonzero(counts[100:])[0]) + 100
    assert (alarm_days(counts), alarm_days(with_days(counts, [day], 0.5))) == ([], [day])
    assert alarm_days(with_days(counts, [day], 0))[:1] == ([] if name == "every third day" else [day])


def test_a_few_rows_a_day_do_not_alarm_by_chance():
    assert alarm_days(np.random.default_rng(2).poisson(4, 300)) == []


def test_a_band_depends_on_no_later_day_and_not_on_its_own():
    counts = np.round(ORDINARY["steady"]).tolist()
    whole, cut = volume_bands(counts), volume_bands([*counts[:80], 1])
    assert cut[:80] == whole[:80] and (cut[80].low, cut[80].expected) == (whole[80].low, whole[80].expected)
    assert [band is None for band in whole[:15]] == [True] * 14 + [False]


def test_incidents_stay_out_of_the_baseline():
    bad = [*range(50, 55), 63, 70, 77, 85]
    assert alarm_days(with_days(ORDINARY["steady"], bad, 0.4)) == bad


def test_a_lower_level_is_accepted_after_a_week_and_then_guarded():
    lower = with_days(ORDINARY["steady"], DAYS[60:], 0.4)
    assert alarm_days(with_days(lower, [70], 0.5)) == [*range(60, 67), 70]


def test_a_change_on_some_weekdays_is_accepted_after_four_weeks():
    weekends = DAYS[(DAYS > 60) & (DAYS % 7 > 4)]
    assert alarm_days(with_days(ORDINARY["steady"], weekends, 0.3)) == weekends[:8].tolist()


@pytest.mark.parametrize("factor", [3, 100])
def test_a_first_load_of_history_is_not_taken_for_its_weekday(factor):
    assert alarm_days(with_days(with_days(ORDINARY["steady"], [0], factor), [21], 0.3)) == [21]


def test_silence_is_never_accepted_but_a_new_closing_day_is():
    assert alarm_days(with_days(ORDINARY["steady"], DAYS[60:], 0)) == list(range(60, 140))
    assert alarm_days(with_days(ORDINARY["steady"], DAYS[62::7], 0)) == [62, 69, 76]


def test_online_retail(public_data):
    file = public_data / "online-retail/daily_row_counts.csv"
    rows = pd.read_csv(file, parse_dates=["date"]).set_index("date")["rows"].asfreq("D", fill_value=0)
    days = list(zip(rows.index, rows, volume_bands(rows.tolist()), strict=True))[28:]
    trading = [(count, band) for _, count, band in days if count]
    assert (len(trading), sum(band.is_alarm for _, band in trading)) == (285, 1)
    assert sum(count // 5 < band.low for count, band in trading) == 279
    assert all(band.is_alarm == (day.day_name() != "Saturday") for day, count, band in days if not count)


@pytest.mark.parametrize("scale", [1, 1000])
def test_taxi_passengers(public_data, scale):
    halves = pd.read_csv(public_data / "taxi-volume/nyc_taxi.csv", parse_dates=["timestamp"]).set_index("timestamp")
    sums = halves["value"].resample("D").sum() // scale
    windows = [
        (start[:10], end[:10]) for start, end in json.loads((public_data / "taxi-volume/windows.json").read_text())
    ]
    days = [str(sums.index[day].date()) for day in alarm_days(sums.to_numpy())]
    assert [any(start <= day <= end for day in days) for start, end in windows] == [False, True, True, True, True]
    assert [day for day in days if not any(start <= day <= end for start, end in windows)] == ["2014-12-28"]


@pytest.mark.parametrize(
    ("usual", "odd"), [(0, 0.04), (0.1, 0.25), (np.where(DAYS % 7 == 2, 0.6, 0.05), 0.3), (0.6, 1)], ids=str
)
def test_percent_null_alarms_only_where_it_rises(usual, odd):
    shares = np.where(DAYS == 99, odd, np.where(DAYS == 110, 0, usual))
    nulls = np.random.default_rng(3).binomial(500, shares)
    assert [day for day, band in enumerate(null_bands(nulls, [500] * len(DAYS))) if band and band.is_alarm] == [99]


def test_a_column_that_stays_emptier_is_accepted_after_a_week():
    bands = null_bands([0] * 50 + [250] * 30, [500] * 80)
    assert [day for day, band in enumerate(bands) if band and band.is_alarm] == list(range(50, 57))


def feeds():
    chance, days = np.random.default_rng(4), np.arange(70)
    weekdays = days[days % 7 < 5]
    return {
        "hourly": (np.arange(70 * 24) * HOUR + chance.uniform(0, 120, 70 * 24), 2),
        "nightly": (days * DAY + 2 * HOUR + chance.normal(0, 900, 70), 30),
        "nightly, in a burst": (
            ((days * DAY + chance.normal(7200, 900, 70))[:, None] + np.arange(5) * 120).ravel(),
            30,
        ),
        "weekdays": (weekdays * DAY + 9 * HOUR + chance.normal(0, 900, 50), 30),
        "office hours": ((weekdays[:, None] * DAY + np.arange(9, 18) * HOUR).ravel() + 60, 2),
        "by hand": (weekdays * DAY + chance.uniform(8, 17, 50) * HOUR, 72),
        "weekly": (days[::7] * DAY + chance.normal(9 * HOUR, 900, 10), 8 * 24),
        "monthly": (np.cumsum([31, 28, 31, 30] * 4) * float(DAY), 45 * 24),
    }


@pytest.mark.parametrize("name", feeds())
def test_a_feed_that_keeps_its_rhythm_is_never_late_and_a_stop_is_soon_seen(name):
    times, most_hours = feeds()[name]
    places = np.unique(np.linspace(4, len(times) - 1, 150).astype(int))
    allowed = {at: rhythm.allowed[-1] for at in places if (rhythm := learn_rhythm(times[:at])) is not None}
    assert [at for at, most in allowed.items() if times[at] - times[at - 1] > most] == []
    assert len(allowed) > len(places) / 2 and np.median(list(allowed.values())) < most_hours * HOUR


def test_missed_nights_do_not_become_the_rhythm():
    times = np.delete(feeds()["nightly"][0], [36, 49, 50, 63])
    assert learn_rhythm(times).allowed[-1] < 30 * HOUR and learn_rhythm(times[:-7]).allowed[-1] < 30 * HOUR
