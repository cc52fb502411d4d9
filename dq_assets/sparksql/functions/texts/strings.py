"""Text."""

from dq_assets.sparksql.functions.entries import NATIVE, Family

TEXTS = Family()
TEXTS.sql("length len(STRING) INT", "length(a)", NATIVE)
