"""Dates."""

from dq_assets.sparksql.functions.entries import NATIVE, Family

DATES = Family()
DATES.sql("year(DATE) INT", "year(a)", NATIVE)
