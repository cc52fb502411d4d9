"""Checksums and cryptographic hashes of bytes, and text that is made by chance."""

import hashlib
import hmac
import re
import zlib
from string import ascii_letters, digits

from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.entries import NATIVE, Family
from dq_assets.sql.functions.texts.strings import known
from dq_assets.sql.typed.constructors import null, sql, string
from dq_assets.sql.typed.datatypes import STRING
from dq_assets.sql.typed.values import Value

DIGESTS = Family()
_BITS = (224, 256, 384, 512)

DIGESTS.sql("md5(BINARY) STRING", "md5(a)", NATIVE)
DIGESTS.sql("sha1 sha(BINARY) STRING", "sha1(a)", NATIVE)
DIGESTS.python("crc32(BINARY) BIGINT", cluster=NATIVE)(zlib.crc32)
DIGESTS.sql("uuid() STRING", "uuid()", "uuid()", traits="chance")


@DIGESTS.built("sha2(BINARY, INT)")
def _sha2(data: Value, bits: Value) -> Value:
    if known(bits) in (0, 256):
        return sql(STRING, "sha256(a)", data, cluster="sha2(a, 256)")
    if bits.is_literal and known(bits) not in _BITS:
        return null(STRING)
    each = " ".join(f"WHEN b = {one} THEN sha2(a, {one or 256})" for one in (0, *_BITS))
    return in_python(
        STRING, _sha2_of, data, bits, cluster="sha2(a, b)" if bits.is_literal else f"CASE {each} END", fails=None
    )


def _sha2_of(data: bytes, bits: int) -> str | None:
    return hashlib.new(f"sha{bits or 256}", data).hexdigest() if bits in (0, *_BITS) else None


@DIGESTS.python("hmac(BINARY, BINARY, STRING = 'SHA-256') BINARY", fails="is no key for that hash")
def _hmac(key: bytes, message: bytes, algorithm: str) -> bytes:
    if not re.fullmatch("md5|sha-?(1|224|256|384|512)", algorithm.lower()):
        raise ValueError(f"{algorithm} is no hash for hmac. Use SHA-224, SHA-256, SHA-384, SHA-512, SHA-1 or MD5")
    if not key:
        raise ValueError("the key of hmac is empty")
    return hmac.digest(key, message, algorithm.lower().replace("-", ""))


@DIGESTS.built("randstr(const INT, const BIGINT = NULL)", traits="chance")
def _random_text(length: int | None, seed: int | None) -> Value:
    if seed is not None:
        # What Spark makes of one depends on how it divides the rows.
        raise Unsupported("randstr with a seed", "Leave out the seed, or take part of md5 of a key.")
    if length is None or length < 0:
        raise Invalid(f"asks randstr for a length of {length}. Give 0 or more.")
    letters = f"list_transform(range({length}), lambda _dq_i: a[1 + CAST(floor(random() * length(a)) AS INT)])"
    return sql(STRING, f"array_to_string({letters}, '')", string(digits + ascii_letters), by_chance=True)
