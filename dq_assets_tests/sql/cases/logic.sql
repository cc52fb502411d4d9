-- Comparisons
i = k
i <> big
tiny < i
i <= d
f > i
f = d
f = 0.1
d >= e
d <=> e
amount = rate
amount > 1
amount < i
wide > big
wide >= 0.5
amount = d
s < t
s = 'abc'
dt = ts
dt < '2024-03-01'
ts >= '2024-03-10'
b > c
b = flag -- strict
bytes < X'62'
arr = other
arr < other
arr <=> other
st = st
st < struct(1, 'b')
(i, k) = (1, 0)
(i, k) < (1, 0)
m = m
i = b
num = 7 -- lenient
num > i -- lenient
num > 1.5
num = amount
i = '7'
i > '1.5' -- lenient
txt_day = dt -- strict
i IS DISTINCT FROM k
i IS NOT DISTINCT FROM NULL
equal_null(i, k)
b IS TRUE
b IS NOT FALSE
b IS UNKNOWN
i IS NULL
isnull(arr)
isnotnull(st)
i = k IS NULL
i BETWEEN k AND 20
i NOT BETWEEN 0.5 AND amount
s BETWEEN 'a' AND 'b'
i IN (1, 2, NULL)
i NOT IN (1, 7)
d IN (1, 2.5, 'NaN')
amount IN (1, 2.5)
s IN ('abc', t)
dt IN ('2024-03-10', due)
(i, k) IN ((1, 0), (0, 1))
arr IN (array(7), other)
-- Logic
b AND c
b OR c
NOT b
!b
b AND flag
and(b, c)
or(b, c)
k = 0 OR 10 / k > 4
k <> 0 AND 10 / k > 4
-- Choices
coalesce(i, big)
coalesce(k, 1 / k)
coalesce(amount, rate, 1)
coalesce(amount, wide)
coalesce(f, i)
coalesce(num, 0)
coalesce(num, 0.5)
coalesce(dt, ts)
coalesce(arr, array(1.5))
coalesce(NULL, NULL)
nvl(s, 'x')
ifnull(k, 1L)
nvl2(k, i, amount)
nullif(k, 2)
nullif(amount, 1)
nullif(s, '')
nullifzero(k)
zeroifnull(amount)
if(b, i, d)
if(b, tiny, NULL)
CASE WHEN b THEN 1 WHEN c THEN 2.5 END
CASE k WHEN 1 THEN 'a' WHEN 2.0 THEN 'b' ELSE s END
CASE WHEN k <> 0 THEN 1 / k END
greatest(i, k, 3)
greatest(d, e)
least(amount, rate)
least(s, t)
greatest(dt, ts)
greatest(arr, other)
least(st, struct(1 AS x, 'a' AS y))
typeof(amount)
typeof(m)
typeof(array(st))
raise_error(s)
assert_true(b)
assert_true(b, 'no')
if(b, raise_error('no'), i)
-- Literals
-128Y
1S
-2147483648
2147483648
9223372036854775808
1.50
0.001
1e3
1.5F
1.5D
10BD
1.5e2BD
'a' 'b'
'it\'s'
'it''s'
'a\tb\u00e9\%\d'
r'\d'
X'1'
NULL
string(-0.0D)
string(-0.0F)
string(CAST(-0.0 AS DOUBLE))
amount * 15L
amount * CAST(15 AS INT)
amount * 15::bigint
-9223372036854775808L
1e2F
sequence('1', 3)
sequence('1', 5, 2)
