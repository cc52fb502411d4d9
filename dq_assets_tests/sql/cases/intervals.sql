-- Literals
INTERVAL 1 DAY
INTERVAL -2 WEEKS 3 DAYS
INTERVAL 1 HOUR -1 DAY
INTERVAL '1 day 2.5 seconds'
INTERVAL '-3' MINUTES
INTERVAL 5 MILLISECONDS 7 MICROSECOND
INTERVAL 1 YEAR 14 MONTHS
INTERVAL -'-1-2' YEAR TO MONTH
INTERVAL '1 02:03:04.1234567' DAY TO SECOND
INTERVAL '-100:02' HOUR TO MINUTE
INTERVAL '100:02.5' MINUTE TO SECOND
INTERVAL '1 24' DAY TO HOUR
INTERVAL 1 MONTH 1 DAY
INTERVAL 1.5 DAYS
INTERVAL 3000000000 MONTHS
-- From fields, and their fields
make_ym_interval(k, i)
make_dt_interval(k, tiny, i, rate)
make_dt_interval(i)
make_interval(k, tiny, k, 1, tiny, k, amount)
make_interval()
try_make_interval(i, 1)
extract(YEAR FROM make_ym_interval(k, tiny))
extract(MONTH FROM make_ym_interval(0, k))
extract(DAY FROM (seen - ts))
extract(HOUR FROM (seen - ts))
extract(SECOND FROM (seen - ts))
extract(MINUTE FROM make_interval(0, 0, 0, 0, k, tiny))
extract(DAY FROM make_interval(0, k, 0, tiny, k))
extract(DAY FROM INTERVAL 36 HOURS)
-- Casts
CAST(due - dt AS STRING)
CAST(due - dt AS SMALLINT)
CAST((seen - ts) AS BIGINT)
CAST((seen - ts) AS DECIMAL(14, 1))
CAST((seen - ts) AS INTERVAL HOUR TO MINUTE)
CAST((seen - ts) AS INTERVAL DAY)
CAST(make_ym_interval(0, k) AS INTERVAL YEAR)
CAST(make_ym_interval(0, k) AS INT)
CAST(i AS INTERVAL YEAR)
CAST(big AS INTERVAL SECOND)
CAST(amount AS INTERVAL MINUTE)
CAST(rate AS INTERVAL YEAR)
CAST(wide AS INTERVAL SECOND)
CAST((seen - ts) AS DOUBLE)
CAST(num AS INTERVAL DAY)
CAST(CASE n % 5 WHEN 0 THEN '1-2' WHEN 1 THEN '-1-11' WHEN 2 THEN '1-12' WHEN 3 THEN '1' WHEN 4 THEN 'x' END AS INTERVAL YEAR TO MONTH)
CAST(CAST((seen - ts) AS STRING) AS INTERVAL DAY TO SECOND)
CAST(CASE n % 4 WHEN 0 THEN '1 year 2 weeks' WHEN 1 THEN 'interval -1.5 seconds' WHEN 2 THEN '1' WHEN 3 THEN 'x' END AS INTERVAL)
(seen - ts) > INTERVAL 1 DAY
-- Operators
dt + k
ts + make_ym_interval(0, k)
CAST(ts AS TIMESTAMP_NTZ) + (seen - ts)
make_ym_interval(0, k) + INTERVAL 1 YEAR
(seen - ts) + INTERVAL 1 HOUR
make_interval(0, k, 0, tiny, k) + make_interval(0, k, 0, tiny, k)
k + dt
NULL + ts
NULL + CAST(ts AS TIMESTAMP_NTZ)
NULL + make_ym_interval(0, k)
txt_day + INTERVAL 1 HOUR
txt_day + make_interval(1)
try_add(dt, k)
try_add(ts, make_ym_interval(0, k))
try_add(CAST(ts AS TIMESTAMP_NTZ), (seen - ts))
try_add(make_ym_interval(0, k), INTERVAL 1 YEAR)
try_add((seen - ts), INTERVAL 1 HOUR)
try_add(make_interval(0, k, 0, tiny, k), make_interval(0, k, 0, tiny, k))
try_add(k, dt)
try_add(NULL, ts)
try_add(NULL, CAST(ts AS TIMESTAMP_NTZ))
try_add(NULL, make_ym_interval(0, k))
try_add(txt_day, INTERVAL 1 HOUR)
try_add(txt_day, make_interval(1))
dt - k
ts - make_ym_interval(0, k)
CAST(ts AS TIMESTAMP_NTZ) - (seen - ts)
make_ym_interval(0, k) - INTERVAL 1 YEAR
(seen - ts) - INTERVAL 1 HOUR
make_interval(0, k, 0, tiny, k) - make_interval(0, k, 0, tiny, k)
txt_day - dt
txt_day - ts
txt_day - CAST(ts AS TIMESTAMP_NTZ)
NULL - make_ym_interval(0, k)
txt_day - INTERVAL 1 DAY
txt_day - make_interval(0, 1)
try_subtract(dt, k)
try_subtract(ts, make_ym_interval(0, k))
try_subtract(CAST(ts AS TIMESTAMP_NTZ), (seen - ts))
try_subtract(make_ym_interval(0, k), INTERVAL 1 YEAR)
try_subtract((seen - ts), INTERVAL 1 HOUR)
try_subtract(make_interval(0, k, 0, tiny, k), make_interval(0, k, 0, tiny, k))
try_subtract(txt_day, dt)
try_subtract(txt_day, ts)
try_subtract(txt_day, CAST(ts AS TIMESTAMP_NTZ))
try_subtract(NULL, make_ym_interval(0, k))
try_subtract(txt_day, INTERVAL 1 DAY)
try_subtract(txt_day, make_interval(0, 1))
make_ym_interval(0, k) * amount
(seen - ts) * d
make_interval(0, k, 0, tiny, k) * rate
i * make_ym_interval(0, k)
big * INTERVAL 1 SECOND
k * make_interval(0, k, 0, tiny, k)
try_multiply(make_ym_interval(0, k), amount)
try_multiply((seen - ts), d)
try_multiply(make_interval(0, k, 0, tiny, k), rate)
try_multiply(i, make_ym_interval(0, k))
try_multiply(big, INTERVAL 1 SECOND)
try_multiply(k, make_interval(0, k, 0, tiny, k))
make_ym_interval(0, k) / tiny
(seen - ts) / rate
make_interval(0, k, 0, tiny, k) / k
try_divide(make_ym_interval(0, k), tiny)
try_divide((seen - ts), rate)
try_divide(make_interval(0, k, 0, tiny, k), k)
dt + INTERVAL 1 DAY
dt - INTERVAL 24 HOURS
make_ym_interval(0, k) + dt
dt + make_interval(0, 1, 0, k)
dt + make_interval(0, k, 0, tiny, k)
ts - make_interval(0, k, 0, tiny, k)
dt + NULL
dt - NULL
due - dt
ts - dt
ts + ts
ts + 1
dt + t
make_ym_interval(0, k) + (seen - ts)
(due - dt) * 2
(due - dt) / 7
(due - dt) + 1  -- lenient
INTERVAL 1 HOUR * num
INTERVAL 1 SECOND / e
INTERVAL 7 SECONDS / big
-make_ym_interval(0, k)
-(seen - ts)
-make_interval(0, k, 0, tiny, k)
positive(make_ym_interval(0, k))
positive((seen - ts))
positive(make_interval(0, k, 0, tiny, k))
abs(make_ym_interval(0, k))
abs(due - dt)
sign(make_ym_interval(0, k))
signum((seen - ts))
INTERVAL 5 YEARS div make_ym_interval(0, k)
(seen - ts) div INTERVAL 1 HOUR
