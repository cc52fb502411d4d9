-- The operators of arithmetic, and exact decimals.
i + k
i - k
i * k
tiny + tiny
tiny * tiny
smallint(tiny) * 300S
big + i
big - 1
big * k
i + 1 > 0
d + e
d - d > 0
d * e
f + f
f * i
f + amount
i + NULL
NULL + NULL
amount * NULL
num + 1
num * 1.5
'5' + 2
i / k
d / e
f / f
big / 2
i / 0
num / 2
i % k
big % k
mod(tiny, tiny)
d % e
f % 0.5F
pmod(i, k)
pmod(i, 7)
pmod(k, i)
pmod(tiny, -100Y)
pmod(-7, big)
pmod(d, e)
pmod(amount, rate)
pmod(amount, 20000)
pmod(wide, 7)
i div k
big div k
big div 2
tiny div -1Y
num div 2
amount div rate
wide div rate
wide div 0.001
d div 2
-i
-tiny
negative(big)
-d
-amount
-wide
-(wide / 7)
-(99999999999999999999999999999999999999 - abs(k) * 2500)
abs(-1234567890123456789012345678901234.5 - abs(k))
-num
positive(num)
+amount
abs(i)
abs(tiny)
abs(d)
abs(wide)
abs(num)
abs(NULL)
try_add(i, k)
try_add(tiny, tiny)
try_add(num, 1)
try_add(i * 2, 1)
try_subtract(big, 1)
try_subtract(amount, rate)
try_multiply(i, i)
try_multiply(wide, wide)
try_multiply(amount, 15)
try_divide(i, k)
try_divide(d, e)
try_divide(amount, rate)
try_divide(amount, 0)
try_divide(num, k)
try_mod(i, k)
try_mod(amount, k)
try_mod(d, e)
-- Decimals.
amount + rate
amount - i
amount + big
amount * amount
amount * rate
amount * big
amount * 15
amount * int(15)
amount * 15 / 100
round(amount * 15 / 100, 2)
round(amount / 2, 2)
amount / 3
amount / 0.08
amount / -16
amount / k
amount / big
amount / amount
amount / rate
100 / amount
1 / 3.0
amount / rate * 100
amount / 3 = 0.333333
amount * rate / (1 + rate)
(amount - rate) / nullif(amount, 0)
amount % rate
amount % 2
wide + wide
wide - amount
wide + 0.000000000000000005
wide - 100.000000000000000005
wide * wide
wide * rate
wide * rate = 0.15
wide / wide
wide / 7
amount / wide
wide % rate
wide % 0.00000000000000000007
99999999999999999999999999999999999999 + k
-99999999999999999999999999999999999999 - tiny
99999999999999999999999999999999999999 * k
99999999999999999999999999999999999999 / big
99999999999999999999999999999999999999 % rate
rate % 99999999999999999999999999999999999999
0.99999999999999999999999999999999999999 * 0.55555555555555555555555555555555555555
0.12345678901234567890123456789012345678 / 0.99999999999999999999999999999999999997
12345678901234567890123456789012 + wide
SELECT round(v / 2, 2) FROM VALUES (2.01), (8.03), (1.15), (0.29) AS x(v)
SELECT n FROM t WHERE k <> 0 AND amount / k > 0.5
SELECT amount / k FROM t
try_add(i + 1, 1)
SELECT n, try_add(i, 1) AS x, try_add(x, -1), x + 1, try_multiply(i, 1000) AS y FROM t
SELECT try_add(max(i), 1) AS x FROM t HAVING try_add(x, -1) IS NULL
SELECT try_add(try_add(qty, 1), 2) + 3 FROM orders GROUP BY try_add(try_add(qty, 1), 2)
SELECT transform(array(1, 2), x -> try_add(abs(qty), x) + 2) FROM orders GROUP BY abs(qty)
