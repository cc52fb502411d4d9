"""A file's names for its columns, as a table can have them."""

import unicodedata
from collections.abc import Sequence

from dq_assets.errors import Refused
from dq_assets.sources.files.limits import verify_width
from dq_assets.spec.columns import RESCUED, is_reserved


def tidied(name: str) -> str:
    """Without padding, and with accents in one form, whichever system wrote them."""
    return unicodedata.normalize("NFC", name.replace("\0", " ").strip().strip("\ufeff\u200b").strip())


def column_names(written: Sequence[str]) -> list[str]:
    """Tidy, never blank, never a name that dq-assets keeps, and distinct."""
    verify_width(len(written))
    names: dict[str, tuple[str, str]] = {}
    for position, original in enumerate(written):
        name = tidied(original) or f"_c{position}"
        name = f"in_file{name}" if is_reserved(name) or name.lower() == RESCUED else name
        if earlier := names.get(name.lower()):
            raise collision(earlier[1], original)
        names[name.lower()] = (name, original)
    return [name for name, _ in names.values()]


def collision(first: str, second: str) -> Refused:
    fix = "Rename one or, if the header has more rows, pass header_rows="
    return Refused(f'its columns "{first}" and "{second}" have the same name, letter case aside. {fix}.')
