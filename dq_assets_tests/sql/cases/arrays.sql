-- Making and indexing
array(i, big, NULL)
array(amount, k)
array(tiny, '7')
array()
size(arr) + cardinality(m) + array_size(tags)
size(NULL)
arr[k]
tags[0]
array(arr, other)[1][0]
get(arr, k)
get(tags, i)
element_at(arr, k)
element_at(tags, -1)
try_element_at(arr, k)
try_element_at(array(st), i)
slice(arr, k, 2)
slice(arr, 2, i)
slice(tags, i, k)
array_append(arr, k)
array_append(tags, NULL)
array_append(array(), big)
array_prepend(arr, d)
array_insert(arr, k, 9)
array_insert(tags, -1, t)
array_insert(array(arr), 3, other)
array_repeat(s, k)
array_repeat(arr, 2)
array_compact(arr)
concat(arr, other, array(big))
tags || array(t)
reverse(arr)
SELECT n, sort_array(shuffle(arr)) FROM t
flatten(array(arr, other))
flatten(array(array(tags), array(array(t))))
array_join(tags, '-')
array_join(tags, t, s)
array_join(arr, ', ', '?')
arrays_zip(arr, tags)
arrays_zip(array(k), other, array(st, st))
sequence(k, 3)
sequence(0, 9, k)
sequence(k, k, 0)
sequence(tiny, 120Y, 50Y)
sequence(big, big, k)
sequence(3, NULL)
sequence(1, '3')
sequence('1', k)
sequence('9', 0, -4)

-- Searching, and sets
array_contains(arr, k)
array_contains(tags, t)
array_contains(arr, amount)
array_contains(array(d, 1), e)
array_contains(array(arr, array(1, NULL)), other)
array_contains(array(st), named_struct('x', CAST(NULL AS INT), 'y', '2'))
array_contains(tags, 1)
array_contains(array(m), m)
array_position(arr, k)
array_position(array(1, d, e), e)
array_position(tags, NULL)
array_remove(arr, k)
array_remove(array(d, e, NULL), 0)
array_remove(array(arr, other), array(1, 2, 3))
arrays_overlap(arr, other)
arrays_overlap(array(d), array(e))
arrays_overlap(array(arr), array(other, array(1, NULL)))
array_distinct(concat(arr, other, arr))
array_distinct(tags)
CAST(array_distinct(array(d, e, 0, NULL, d)) AS STRING)
array_distinct(array(st, NULL, st, named_struct('x', 1, 'y', 'a')))
array_distinct(transform(sequence(1, 300), x -> nullif(x * x % 41, k)))
array_union(arr, other)
array_union(arr, array(big))
array_intersect(arr, other)
array_intersect(array(3, 2, NULL, 1, 7, 3), arr)
array_intersect(array(d, 1), array(e))
array_except(arr, other)
array_except(tags, array(t))

-- Order
sort_array(arr)
sort_array(array(s, t, 'b'), false)
sort_array(arr, false)
CAST(sort_array(array(d, e, 0)) AS STRING)
CAST(sort_array(array(d, e, 0), false) AS STRING)
sort_array(array(arr, other, array(1, NULL)))
sort_array(array(st, named_struct('x', k, 'y', t)), false)
sort_array(array(m))
array_sort(arr)
array_sort(array(d, NULL, e))
array_sort(array(arr, other, array(NULL, 2)))
array_min(arr)
array_max(tags)
array_max(array(d, e))
array_min(array(d, e))
array_min(array(arr, other))
array_max(array(st, named_struct('x', k, 'y', t)))
array_sort(arr, (p, q) -> q - p)
array_sort(array(s, t, 'xy', 'z'), (p, q) -> length(coalesce(p, '')) - length(coalesce(q, '')))
array_sort(array(k, 3, NULL, 1, i, 2), (p, q) -> CASE WHEN p < q THEN -1 WHEN p > q THEN 1 ELSE 0 END)
array_sort(array(struct(k + 0, 1), struct(2, 2), struct(k + 0, 3), struct(1, 4)), (p, q) -> if(p.col1 <= q.col1, -1, 1))
array_sort(arr, (p, q) -> p > q)

-- Lambdas
transform(arr, x -> x + k)
transform(tags, (x, at) -> struct(at, x))
transform(arr, x -> transform(other, y -> x * y))
transform(arr, x -> 6 DIV x)
filter(arr, x -> x > k)
filter(tags, (x, at) -> at > 0)
filter(arr, x -> NULL)
filter(arr, x -> x)
exists(arr, x -> x > k)
exists(tags, x -> x IS NULL)
exists(array(1, k), x -> 6 DIV x = 6)
forall(arr, x -> x > k)
forall(arr, x -> 2 DIV x > 1)
aggregate(arr, 0, (sum, x) -> sum + x)
aggregate(arr, i, (sum, x) -> sum + coalesce(x, k), sum -> coalesce(sum, -1))
reduce(tags, 0, (count, x) -> if(x = t, 5, count))
reduce(tags, t, (last, x) -> coalesce(x, last))
aggregate(arr, named_struct('sum', 0D, 'count', 0), (so, x) -> struct(so.sum + x, so.count + 1), so -> so.sum + so.count)
aggregate(arr, CAST(array() AS ARRAY<INT>), (kept, x) -> array_prepend(kept, x))
aggregate(array(arr, other), 0, (sum, x) -> sum + aggregate(x, sum, (inner, y) -> inner + y))
aggregate(array(big), 0, (sum, x) -> sum + x)
zip_with(arr, other, (x, y) -> x + y)
zip_with(tags, arr, (x, y) -> struct(x, y))
map_filter(m, (key, value) -> value > k)
transform_keys(m, (key, value) -> value)
transform_keys(m, (key, value) -> key || t)
transform_values(m, (key, value) -> array(value, k))
map_entries(map_zip_with(m, map('c', k, 'a', 7), (key, p, q) -> coalesce(p, q)))
map_zip_with(map(1, s), map(1.5, t), (key, p, q) -> key)

-- Maps and structs. After an error Spark keeps the keys for the next row, and so what raises is a whole query.
map(t, k)
map('z', i, coalesce(t, 'y'), big)
SELECT map('a', 1, t, 2) FROM t WHERE t IS NOT NULL
map(1, 'x', 2, s)
map()
SELECT CAST(map(d, 1, e, 2) AS STRING) FROM t WHERE d <> e
SELECT map(d, 1, 0, 2) FROM t WHERE n = 1
SELECT map(arr, 1, other, 2) FROM t WHERE arr <> other
map('a')
SELECT map_from_arrays(arr, other) FROM t WHERE n IN (0, 4, 7)
SELECT map_from_arrays(arr, other) FROM t WHERE n = 1
map_from_arrays(array('p', 'q'), tags)
SELECT map_from_entries(array(st, named_struct('x', 9, 'y', t))) FROM t WHERE st IS NULL OR st.x IS NOT NULL
map_from_entries(map_entries(m))
map_keys(m)
map_values(m)
map_entries(map_concat(m, map(t, big)))
map_concat()
m[t]
m.a
map(1, 'x', 2, 'y')[big]
map('1', 'x')[k]
map(coalesce(d, 5), 1)[e]
element_at(m, t)
element_at(map(1, 'x'), big)
try_element_at(m, 'b')
map_contains_key(m, t)
SELECT str_to_map(s), str_to_map(s, ',', '=') FROM t WHERE s IS DISTINCT FROM 'a,b,,c,'
SELECT str_to_map('a:1,a:2')
str_to_map('a=1; b = 2=3;c', '; ?', t)
struct(i, s, k + 1, st.x, m['a'], tags AS labels)
named_struct('a', i, 'b', named_struct('c', arr)).b.c
named_struct('a', 1, 'a', 2)
named_struct(s, 1)

-- Casts
CAST(arr AS STRING)
CAST(array(tags, NULL) AS STRING)
CAST(m AS STRING)
CAST(st AS STRING)
CAST(struct(d, amount, b, dt, ts, NULL, array(st), map(1, arr)) AS STRING)
CAST(array() AS STRING)
CAST(arr AS ARRAY<STRING>)
CAST(array(num, '1') AS ARRAY<INT>)
try_cast(array(num, '1') AS ARRAY<INT>)
CAST(array() AS ARRAY<DATE>)
CAST(st AS STRUCT<p: BIGINT, q: INT>)
try_cast(st AS STRUCT<p: STRING, q: INT>)
CAST(st AS STRUCT<p: INT>)
CAST(m AS MAP<STRING, DOUBLE>)
CAST(map(num, 1) AS MAP<INT, STRING>)
try_cast(map('a', num) AS MAP<STRING, INT>)
try_cast(m AS MAP<INT, INT>)
CAST(map() AS MAP<STRING, INT>)
CAST(s AS ARRAY<STRING>)
CAST(arr AS INT)
coalesce(arr, array())
coalesce(m, map())

-- Arguments that cannot stand in a lambda
SELECT n, array_remove(arr, (SELECT 1)), array_except(arr, (SELECT array(1))), arrays_zip(arr, (SELECT array(1))), array_join(tags, ',', (SELECT '?')) FROM t
SELECT str_to_map('a=1', ',', (SELECT '=')), element_at(array(1, 2), (SELECT 1)), array_distinct((SELECT array(1, 1))), sort_array((SELECT array(2D, 1D)))
SELECT b, array_remove(sort_array(collect_list(k)), max(k)), array_contains(collect_list(k), min(i)) FROM t GROUP BY b

-- Generators
SELECT n, explode(arr) FROM t
SELECT n, explode_outer(tags) FROM t
SELECT n, explode(m) FROM t
SELECT n, key, value FROM t LATERAL VIEW explode_outer(m) entries
SELECT n, pos, col FROM t LATERAL VIEW posexplode(arr) items
SELECT n, posexplode_outer(arr) FROM t
SELECT n, posexplode(m) FROM t
SELECT n, posexplode_outer(m) FROM t
SELECT n, inline(array(st, NULL)) FROM t
SELECT n, inline_outer(map_entries(m)) FROM t
SELECT col FROM explode(collection => array(1, 2))
SELECT n, col0, col1 FROM t LATERAL VIEW stack(3, i, s, NULL, t, k) stacked
SELECT stack(2, 1, 2.5)
SELECT id FROM range(4)
SELECT * FROM range(10, -3, -4)
SELECT * FROM range(2, 2)
SELECT sum(id) FROM range(1, 1000, 7, 2)
SELECT * FROM range(1, 3, 0)
