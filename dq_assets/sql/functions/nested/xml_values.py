"""from_xml, to_xml and schema_of_xml, for XML of plain elements and attributes. Other XML raises."""

import json
import re
from typing import TYPE_CHECKING, Any

from dq_assets.sql.documents import schemas
from dq_assets.sql.documents.json_writing import json_of, json_string
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.entries import Family, type_named
from dq_assets.sql.functions.nested.csv_values import from_text, type_of_text
from dq_assets.sql.functions.nested.options import OPTIONS, PATTERNS, Options, Pairs, schema_type
from dq_assets.sql.lineage.untyped_text import as_letters
from dq_assets.sql.typed.constructors import conversion, mapped, sql, string
from dq_assets.sql.typed.containers import rebuilt
from dq_assets.sql.typed.datatypes import BIGINT, STRING, Type, array_of, field_names, struct_of, with_parts
from dq_assets.sql.typed.values import Value

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

XML_VALUES = Family()
_TEXT = "_VALUE"


def _root(text: str) -> "Element":
    from xml.etree import ElementTree

    try:
        if "<!DOCTYPE" not in text and "xmlns" not in text:
            return ElementTree.fromstring(text)
    except ElementTree.ParseError:
        pass
    raise ValueError(f"{text} is no XML, or has a namespace or a DOCTYPE")


def _parts(element: "Element") -> dict[str, list[Any]]:
    """The elements or the texts for each field."""
    found: dict[str, list[Any]] = {f"_{name}": [text] for name, text in element.attrib.items()}
    for child in element:
        found.setdefault(child.tag, []).append(child)
    texts = [text for text in (element.text, *(child.tail for child in element)) if text and text.strip()]
    return found | ({_TEXT: texts} if texts else {})


def _read(part: Any, dtype: Type) -> object:
    if dtype.kind == "STRUCT" and not isinstance(part, str):
        found, fields = _parts(part), dict[str, object]()
        for name, own in zip(dtype.names, dtype.parts, strict=True):
            read = [_read(one, own.item if own.kind == "ARRAY" else own) for one in found.get(name, ())]
            fields[name] = None if not read else read if own.kind == "ARRAY" else read[-1]
        return fields
    if dtype.is_nested or (not isinstance(part, str) and len(part)):
        raise ValueError(f"the XML has another shape than the {dtype} of its schema")
    return (part if isinstance(part, str) else part.text or "").strip()


def _texts(text: str, schema: str) -> object:
    return _read(_root(text), type_named(schema))


def _verify(dtype: Type, verb: str) -> None:
    is_odd = dtype.kind in ("MAP", "VARIANT", "BINARY") or (dtype.kind == "ARRAY" == dtype.item.kind)
    if is_odd or (dtype.kind == "STRUCT" and (field_names(dtype) != dtype.names or "_corrupt_record" in dtype.names)):
        raise Unsupported(f"{verb} with a {dtype}", "Use structs, arrays and plain values.")
    for part in dtype.parts:
        _verify(part, verb)


def _as_texts(dtype: Type) -> Type:
    return with_parts(dtype, map(_as_texts, dtype.parts)) if dtype.parts else STRING


@XML_VALUES.built(f"from_xml(STRING, const STRING, {OPTIONS})")
def _from_xml(text: Value, schema: str | None, pairs: Pairs) -> Value:
    to, options = schema_type(schema, "from_xml"), Options(pairs, "from_xml", PATTERNS)
    if to.kind != "STRUCT":
        raise Invalid(f"gives from_xml the schema {to}. List its fields, as in 'id INT, name STRING'.")
    _verify(to, "from_xml")

    def typed(value: Value, dtype: Type) -> Value:
        if dtype.kind == "STRUCT":
            return rebuilt(value, dtype.names, lambda part, at: typed(part, dtype.parts[at]))
        if dtype.kind == "ARRAY":
            return mapped(value, lambda item: typed(item, dtype.item))
        given = sql(STRING, "CASE WHEN a <> '' THEN a END", value)
        return value if dtype == STRING else conversion(from_text(given, dtype, options), given, f"is no {dtype}")

    return typed(in_python(_as_texts(to), _texts, text, string(str(_as_texts(to)))), to)


def _escaped(text: str, is_attribute: bool = False) -> str:
    if any(sign < " " and sign not in "\n\t" for sign in text) or (is_attribute and not text.isprintable()):
        raise ValueError(f"{text!r} has a control character, which to_xml does not write")
    names = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
    return re.sub('[&<"]' if is_attribute else r"[&<]|(?<![^\]])>", lambda sign: names[sign[0]], text)


def _element(name: str, value: Any, margin: str) -> str:
    if isinstance(value, list):
        return "".join(_element(name, item, margin) for item in value if item is not None)
    if isinstance(value, str):
        return f"{margin}<{name}>{_escaped(value)}</{name}>"
    named = {key[1:]: one for key, one in value.items() if key[:1] == "_" and key != _TEXT}
    inner = "".join(_element(key, one, margin + "    ") for key, one in value.items() if key[:1] != "_")
    if (inner and _TEXT in value) or not all(isinstance(one, str) for one in (*named.values(), value.get(_TEXT, ""))):
        raise ValueError("to_xml writes no text beside elements, and no nested attribute")
    opening = name + "".join(f' {key}="{_escaped(one, is_attribute=True)}"' for key, one in named.items())
    if not inner and _TEXT not in value:
        return f"{margin}<{opening}/>"
    return f"{margin}<{opening}>{inner + margin if inner else _escaped(value[_TEXT])}</{name}>"


def _document(texts: str, tag: str) -> str:
    return _element(tag, json.loads(texts), "\n")[1:]


@XML_VALUES.built(f"to_xml(STRUCT, {OPTIONS})")
def _to_xml(value: Value, pairs: Pairs) -> Value:
    options = Options(pairs, "to_xml", f"rowTag {PATTERNS}")
    _verify(value.type, "to_xml")
    texts = json_of(value, lambda x: json_string(options.written(x)), as_letters, keeps_nulls=False)
    return as_letters(in_python(STRING, _document, texts, string(options.text("rowTag", "ROW"))))


@XML_VALUES.built(f"schema_of_xml(const STRING, {OPTIONS})")
def _schema_of_xml(text: str | None, pairs: Pairs) -> Value:
    has_attributes = not Options(pairs, "schema_of_xml", "excludeAttribute").is_set("excludeAttribute")

    def inferred(part: Any) -> Type:
        if isinstance(part, str):
            return type_of_text(part.strip(), BIGINT)
        part.attrib = part.attrib if has_attributes else {}
        if part is not root and not len(part) and not part.attrib:
            return inferred(part.text or "")
        types = {name: {inferred(one) for one in own} for name, own in _parts(part).items()}
        if any(len(own) > 1 for own in types.values()):
            raise ValueError("elements of one name have several types")
        return struct_of(
            sorted(
                (name, array_of(*types[name]) if own[1:] else types[name].pop()) for name, own in _parts(part).items()
            )
        )

    try:
        root = _root(text or "")
        return string(schemas.shown(schemas.settled(inferred(root)) or struct_of([])))
    except ValueError as error:
        raise Unsupported(f"schema_of_xml where {error}", "Write the schema out.") from None
