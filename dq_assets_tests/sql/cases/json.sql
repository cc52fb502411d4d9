-- A number keeps the digits that it was written with, where Spark prints a double. So 1.50 is compared as 1.5.
replace(get_json_object(js, '$.a'), '1.50', '1.5')
replace(get_json_object(js, '$'), '1.50', '1.5') -- strict on a cluster
get_json_object(js, '$.a.b')
get_json_object(js, '$.a[1].b')
get_json_object(js, "$['a b']")
get_json_object(js, '$[0]')
get_json_object(js, '$.b[*]')
get_json_object(js, '$[*]')
get_json_object(js, '$[*].a')
get_json_object(js, '$.*')
get_json_object(js, 'a')
get_json_object(js, NULL)
get_json_object('{"a": 1, "b": [2], "": 3, " ": 4}', '$.' || t)
CAST(get_json_object('{"a": [1e2, 5.00, -0.000012]}', '$.a[' || n % 4 || ']') AS DOUBLE)
get_json_object('[null]', '$[0]')
SELECT get_json_object(twice, '$.a'), get_json_object(twice, '$.b.d'), json_object_keys(twice) FROM VALUES ('{"a": null, "a": 2, "a": 3, "b": {"c": 1}, "b": {"d": 2}}') AS given(twice)
get_json_object('{"a": 1} and more', '$.a') -- strict on a cluster
get_json_object("{'a': {'b': 'it\\'s \"so\"'}}", '$.a') -- strict on a cluster
get_json_object('{"a": ["\\u001f\\u00e9😀\\/"]}', '$.a') -- strict on a cluster
get_json_object('{"a": ["😀"]}', '$.a[*]')
get_json_object('{"a": "😀\\n\\"1.0\\""}', '$.a')
get_json_object('{"a": "x\ty"}', '$.a') -- strict on a cluster
get_json_object('{"a\\"b": 1, "0": 2}', '$.a"b')
get_json_object('{"0": 2}', '$[0]')
get_json_object('[2]', '$.0')
get_json_object('["a"]', '$[*]')
get_json_object('[[1], [2, [3]], 4]', '$[*][*]')
get_json_object('[["a"]]', '$[0][*]')
get_json_object('[{"a": [1]}, {"a": [2, 3]}, {"a": []}, {"b": 1}]', '$[*].a[*]')
get_json_object('{"i": [{"a": "x"}, {"a": null}, {}]}', '$.i[*].a')
get_json_object('{"i": [{"a": "x"}, {"a": {"b": 1}}]}', '$.i[*].a')
get_json_object('[[1, 2], [null], 3]', '$[*][0]')
SELECT get_json_object((SELECT max(js) FROM t), '$.b'), get_json_object((SELECT '[1, 2]'), '$[*]'), from_json((SELECT '{"a": 1}'), 'a INT'), to_json((SELECT struct(array(1)))), parse_json((SELECT '[1]'))
json_array_length(js)
json_array_length("['a', [1, 2]] x") -- strict on a cluster
json_object_keys(js)
json_object_keys('{"a": 1, "a": 2}')
SELECT n, replace(c0, '1.50', '1.5'), c1 FROM t LATERAL VIEW json_tuple(js, 'a', 'b') parts WHERE n <> 19 AND n <> 51
SELECT json_tuple('{"a": 1, "a": 2, "b": 3, "b": null, "c": {"d": true}}', t, 'b') FROM t

-- A value of another type does not convert, where Spark gives NULL.
from_json(js, 'a INT') -- strict
from_json(js, 'a DOUBLE, A BIGINT') -- strict
from_json(js, 'a DECIMAL(30, 1)') -- strict
from_json(js, 'STRUCT<a: BOOLEAN>') -- strict
replace(from_json(js, 'a STRING, `a b` STRING').a, '1.50', '1.5') -- strict
from_json(js, 'b ARRAY<INT>, a STRUCT<b: INT>') -- strict
from_json(js, 'ARRAY<INT>') -- strict
from_json(js, 'ARRAY<STRUCT<a: INT>>') -- strict
from_json(js, 'MAP<STRING, INT>') -- strict
from_json(js, 'b ARRAY<INT>, _corrupt_record STRING') -- strict
from_json(js, 'b ARRAY<INT>', map('mode', 'FAILFAST')) -- strict on a cluster
from_json('{"a": 1', 'a INT')
from_json('{"a": 7, "b": 2.50, "c": "1,000.55", "d": true, "e": -0, "f": "NaN", "g": 0.1, "h": null}', 'a TINYINT, b DECIMAL(4, 2), c DECIMAL(9, 1), d BOOLEAN, e DOUBLE, f DOUBLE, g FLOAT, h INT')
from_json('{"a": 12345678901234567890.123456789, "b": 1e2, "c": 9007199254740993}', 'a DECIMAL(38, 9), b DECIMAL(5, 1), c BIGINT')
from_json('{"a": [{"b": [1, null], "c": {"d": "x"}}, null, {}]}', 'a ARRAY<STRUCT<b: ARRAY<INT>, c: STRUCT<d: STRING>>>')
from_json('{"a": {"x": [1], "y": null}}', 'a MAP<STRING, ARRAY<INT>>')
from_json('{"a": 1, "a": 2, "b": 1, "b": null}', 'a INT, b INT')
from_json('{"a": [1, {"b": "x y"}], "b": true, "c": "null", "d": 12, "e": "{}"}', 'a STRING, b STRING, c STRING, d STRING, e STRING')
from_json('{"a": ["😀", NaN], "b": -Infinity, "c": +INF, "d": NaN}', 'a STRING, b DOUBLE, c FLOAT, d STRING') -- strict on a cluster
from_json('{"a": "2024-3-1", "b": "2024-03-10T12:00:00+02:00", "c": 1710074096, "d": "2024-03-10 01:02:03"}', 'a DATE, b TIMESTAMP, c TIMESTAMP, d TIMESTAMP_NTZ')
from_json('{"a": "YWJj"}', 'a BINARY')
from_json('{"a": "10.03.2024", "b": "10.03.2024 07"}', 'a DATE, b TIMESTAMP', map('dateFormat', 'dd.MM.yyyy', 'timestampFormat', 'dd.MM.yyyy HH'))
from_json("{'a': 1}", 'a INT') -- strict on a cluster
from_json("{'a': 1}", 'a INT', map('allowSingleQuotes', 'false'))
from_json('{a: 007, /* b */ "c": "\\q"}', 'a INT, c STRING', map('allowUnquotedFieldNames', 'true', 'allowNumericLeadingZeros', 'true', 'allowComments', 'true', 'allowBackslashEscapingAnyCharacter', 'true'))
from_json('{"a": "x\ty"}', 'a STRING')
from_json('{"a": [1]}', schema_of_json('{"a": [0], "b": "x"}'))
from_json('{"a": [1]}', '{"type": "struct", "fields": [{"name": "a", "type": {"type": "array", "elementType": "long", "containsNull": true}, "nullable": true, "metadata": {}}]}')
to_json(from_json('{"a": {"y": 1.50, "x": 1}, "b": null}', 'a VARIANT, b VARIANT'))
from_json(js, 'INT')
from_json(js, 'MAP<INT, INT>')
from_json(js, 'a b c')
from_json(js, 'a INT', map('locale', 'de')) -- refused
schema_of_json('{"b": 1, "a": [1, 2.5], "c": null, "d": [], "e": {}, "g": [1, "a"], "a b": [{"x": 1}, {"y": true}], "i": [1, 12345678901234567890], "l": ["", 1]}')
schema_of_json('[{}]')
schema_of_json('{"a": 1, "b": [true]}', map('primitivesAsString', 'true'))
schema_of_json('{')

-- Writing
to_json(struct(s, i, b, big))
to_json(struct(d, f, amount, wide))
to_json(struct(dt, ts, bytes, CAST(ts AS TIMESTAMP_NTZ) AS wall))
to_json(struct(arr, m, st, NULL AS none, tags AS `a"b`))
to_json(array(st, NULL), map('ignoreNullFields', 'false'))
to_json(m)
to_json(map(1.5, map(DATE'2024-01-01', map(true, k))))
to_json(map(array(1), 1)) -- refused
to_json(struct(dt, ts), map('dateFormat', 'd MMM yyyy', 'timestampFormat', 'HH:mm'))
to_json(struct(arr, m, array(st) AS sts), map('pretty', 'true'))
to_json(struct(k, i, map('b', 1, 'a', 2) AS pairs, st), map('sortKeys', 'true'))
to_json(struct(INTERVAL 1 DAY, INTERVAL 14 MONTHS))
to_json(i)

-- Variants
to_json(parse_json(js))
to_json(try_parse_json(js))
parse_json(js)
to_json(parse_json('{"b": 1.50, "a": [1e2, -0, -0.0, 100.0, 0.0000001, 123456789012345678901234567890123456789012, 1e-7, 1e999], "é": 1, "B": 1, "😀": 1, "ﬁ": 2}'))
try_parse_json('[{"a": {"b": 1, "b": 2}}]')
try_parse_json("{'a': 1}")
is_variant_null(variant_get(try_parse_json(js), '$.a'))
is_valid_variant(try_parse_json(js))
variant_get(try_parse_json(js), '$.a', 'int')
variant_get(try_parse_json(js), '$.a', 'string')
try_variant_get(try_parse_json(js), '$.a', 'decimal(30, 1)')
try_variant_get(try_parse_json(js), '$["a"][1].b', 'string')
try_variant_get(try_parse_json(js), '$.a', 'boolean')
try_variant_get(try_parse_json(js), '$[' || n % 3 || ']', 'double')
try_variant_get(try_parse_json(js), 'a')
CAST(try_parse_json(num) AS STRING)
CAST(try_parse_json(num) AS INT)
try_cast(try_parse_json(num) AS DECIMAL(6, 2))
CAST(CAST(try_parse_json(num) AS DOUBLE) AS STRING)
try_cast(try_parse_json(num) AS FLOAT)
CAST(parse_json('1710074096.5') AS TIMESTAMP)
try_cast(CAST(txt_day AS VARIANT) AS DATE)
try_cast(parse_json('2') AS DATE)
CAST(try_parse_json(js) AS ARRAY<INT>)
try_cast(try_parse_json(js) AS ARRAY<INT>)
try_cast(try_parse_json(js) AS STRUCT<a: INT, b: ARRAY<STRING>>)
CAST(try_parse_json(js) AS MAP<STRING, STRING>)
map_keys(CAST(parse_json('{"b": 1, "a": null}') AS MAP<STRING, VARIANT>))
CAST(CAST(try_parse_json(js) AS ARRAY<VARIANT>) AS STRING)
to_json(array(CAST(i AS VARIANT), CAST(s AS VARIANT), CAST(b AS VARIANT), CAST(amount AS VARIANT), CAST(arr AS VARIANT)))
CAST(CAST(d AS VARIANT) AS STRING)
CAST(st AS VARIANT)
CAST(dt AS VARIANT) -- refused
to_variant_object(struct(st, m, wide))
to_variant_object(map(1, 2))
schema_of_variant(try_parse_json(js))
schema_of_variant(parse_json('{"a": 1e2, "c": 1.0, "d": 100.0, "g": [], "h": [1, "a"], "i": [1, 1.5], "j": 0.001, "k": [{"a": 1}, {"b": 2}], "l m": {}, "o": [1e0, 1]}'))
schema_of_variant(to_variant_object(struct(amount, d, tiny, CAST(k AS DECIMAL(5, 0)))))
SELECT b, schema_of_variant_agg(try_parse_json(js)) FROM t WHERE js LIKE '{%' GROUP BY b
SELECT schema_of_variant_agg(parse_json(js)) FROM t WHERE n < 0
SELECT v:a, v:A, v:a.b::int, v:['a b'], v:b[1], v:`a b` FROM (SELECT try_parse_json(js) AS v FROM t)
SELECT js:a.b, js:A, js:['A'], js:b[1]::int FROM t -- lenient
SELECT n, pos, key, value FROM t, LATERAL variant_explode(try_parse_json(js))
SELECT * FROM variant_explode(parse_json('{"b": [1], "a": "x"}'))
SELECT * FROM variant_explode_outer(parse_json('1'))
variant_strip_nulls(try_parse_json(js))
variant_strip_nulls(parse_json('[null, {"a": null, "b": [null]}]'), false)
variant_set(try_parse_json(js), '$.a.b', k)
try_variant_set(try_parse_json(js), '$.a[3]', t)
try_variant_set(try_parse_json(js), '$.a.b', 1.50, false)
variant_insert(try_parse_json(js), '$[1]', arr)
try_variant_insert(try_parse_json(js), '$.b[4].c', 1)
try_variant_insert(try_parse_json(js), '$.a', 1)
try_variant_insert(try_parse_json(js), '$', 1)
variant_array_append(try_parse_json(js), '$.b', k)
try_variant_array_append(try_parse_json(js), '$.a.b', 1)
try_variant_array_append(try_parse_json(js), '$', 1)
variant_delete(try_parse_json(js), '$.a.b', NULL, '$[0]', '$.b[1]')

-- zone: America/New_York
to_json(struct(ts, dt))
from_json('{"a": "2024-03-10 12:00:00"}', 'a TIMESTAMP')
