-- Comparisons and NULL
i > 0
i <> k
i != 7
i == 7
i <=> k
NOT i <=> NULL
i IS DISTINCT FROM k
i IS NOT NULL
i BETWEEN 0 AND 100
i NOT BETWEEN k AND 10
i IN (1, 2, 7)
i IN (1, NULL)
i NOT IN (1, NULL)
i NOT IN (k, 7)
(i, k) IN ((0, 1), (1, 0), (7, 3))
b AND c
b OR c
b AND NOT c OR i > 5
!b
b = c
b > c
b IS TRUE
b IS NOT FALSE
b IS UNKNOWN
(i > 0) = b
k = 0 OR i / k > 1
k <> 0 AND i % k = 0
i / k > 1 OR k = 0
if(k = 0 OR i / k > 1, 1, 0) = 1
coalesce(k <> 0 AND i / k > 1, false)
CASE WHEN k = 0 THEN true ELSE i / k > 0 END
CASE k WHEN 1 THEN 'a' WHEN NULL THEN 'b' END = 'a'
coalesce(i, k, 0) > 0
coalesce(i, 1 / k) > 0
nvl(i, 0) = 0
ifnull(s, '') = ''
nvl2(i, k, 0) > 0
nullif(k, 0) IS NULL
nullifzero(k) IS NULL
zeroifnull(k) = 0
equal_null(i, k)
isnull(s)
isnotnull(s)
if(b, i, k) > 0
greatest(i, k) > 2
least(i, k, 3) = 3
decode(k, 1, 'one', 2, 'two', 'other') = 'two'
s = 'abc'
s < 'b'
s >= t
s BETWEEN 'A' AND 'z'
s IN ('abc', '', 'é')
s = "abc"
s = 'it''s'
s = 'it\'s'
s = 'a\\c'
s = r'a\c'
s = 'abc\n'
s = '\u00e9'
s = 'a' 'bc'
s = '\a\142c'
-- Floating point
d > 0
d = 0
d = e
d < e
d <=> e
d = double('NaN')
d < double('Infinity')
d IN (0.0, 1.5)
d BETWEEN -1 AND 1
isnan(d)
isnan(num)
nanvl(d, 0) = 0
d + e > 1
d * 10 > 1
d - d = 0
d / e > 0
d % e = 0
d % 2 = 0.5
d + 0.2 = 0.3
f = 0.1
f > 1.1
f = d
f = i
f * 3 > 0.3
f + i > 1
greatest(d, e) > 1
least(d, e) < 1
big = d
big > 9007199254740992D
-- Integers and decimals
i + 1 > 0
i - 1 < 0
i * 2 > 0
i * k > 0
-i < 0
abs(i) > 5
abs(tiny) > 5
tiny + 1 > 0
tiny * 2 > 100
tiny + tiny > 0
tiny + 1Y > 0
i + 1L > 0
i + 3000000000 > 0
big + 1 > 0
big * i > 0
i / 2 = 3.5
i / k > 1
big / 3 > 1
i % 2 = 1
i % k = -1
mod(i, 3) = -1
pmod(i, 3) = 2
pmod(i, k) = 1
pmod(d, 2) = 1.5
i DIV 2 = -3
i DIV k > 0
big DIV k > 0
amount DIV 2 = 1
try_add(i, 1) IS NULL
try_subtract(i, 1) IS NULL
try_multiply(i, k) IS NULL
try_divide(i, k) IS NULL
try_mod(i, k) IS NULL
i & 1 = 1
i | k = 7
i ^ k = 4
~i < 0
shiftleft(i, 1) > 0
shiftleft(i, k) > 8
shiftright(i, k) = 0
bit_count(i) = 3
amount > 0
amount = 0.1
amount = d
amount > rate
amount IN (1, 1.5, 19.99)
amount + rate > 1
amount * rate > 0.1
amount * 100 = 1999
amount * amount > 1
amount * i > 100
amount * big > 100
amount * 1.19 > 20
amount % 1 = 0
amount % rate = 0
amount / 2 = 0.75
amount / rate > 1
amount / 3 * 3 = amount
abs(amount - rate) < 0.01
wide > 1
wide > big
wide = amount
wide + amount > 1
wide * 2 > 1
wide * rate > 0.1
big > 0.5
0.1 + 0.2 = 0.3 AND i > 0
amount > 1e2
amount = 1.5BD
-- Mathematics
round(d) = 3
round(d, 2) = 1.01
round(f, 1) = 1.5
round(amount) = 3
round(amount, 1) = 0.1
round(amount, -1) = 20
round(i, -1) = 30
round(amount, 2) = amount
bround(d) = 2
bround(amount, 1) = 0
floor(d) = 1
ceil(d) = 2
ceiling(amount) = 2
floor(amount) = amount
floor(amount, 1) = 19.9
rint(d) = 2
sign(d) = 1
signum(i) = -1
sqrt(d) > 1
sqrt(i) IS NULL
cbrt(d) > 1
pow(d, 2) > 4
power(i, k) > 4
pow(d, e) > 1
exp(d) > 2
expm1(e) > 1
ln(d) IS NULL
log(d) > 0
log(2, i) > 2
log10(i) IS NULL
log2(d) > 1
log1p(d) > 0.5
sin(d) > 0
cos(d) > 0
tan(d) > 0
asin(d) > 0
acos(d) > 1
atan(d) > 1
atan2(d, e) > 1
tanh(d) > 0.5
degrees(e) > 90
radians(i) > 1
hypot(i, k) > 5
d < pi()
factorial(k) = 6
negative(i) < 0
positive(i) > 0
width_bucket(d, 0, 10, 5) = 1
-- Casts
CAST(num AS INT) > 0
CAST(num AS BIGINT) > 0
CAST(num AS TINYINT) > 0
try_cast(num AS INT) IS NOT NULL
try_cast(num AS DOUBLE) IS NOT NULL
try_cast(num AS FLOAT) > 1
try_cast(num AS DECIMAL(4,2)) IS NOT NULL
CAST(num AS DECIMAL(10,2)) = 12.35
CAST(num AS DECIMAL) = 2
num::double > 1
int(num) = 7
bigint(num) = 7
smallint(num) = 7
decimal(num) = 2
try_cast(flag AS BOOLEAN) IS NULL
boolean(flag)
CAST(d AS INT) = 1
CAST(d AS BIGINT) = 2
try_cast(d AS INT) IS NULL
CAST(d AS DECIMAL(10,2)) = 1.01
CAST(d AS DECIMAL(10,2)) IS NULL
CAST(d AS FLOAT) > 1
CAST(d AS BOOLEAN)
CAST(amount AS INT) = 1
CAST(amount AS DECIMAL(3,1)) = 0.1
CAST(amount AS DOUBLE) = 19.99
CAST(big AS INT) > 0
CAST(i AS TINYINT) > 0
CAST(i AS BOOLEAN)
CAST(b AS INT) = 1
CAST(i AS STRING) = '7'
CAST(d AS STRING) = '1.0E7'
CAST(f AS STRING) = '0.1'
CAST(amount AS STRING) = '0.10'
CAST(rate AS STRING) LIKE '0.%'
CAST(b AS STRING) = 'true'
CAST(dt AS STRING) = '2024-03-10'
CAST(ts AS STRING) = '2024-03-10 12:34:56.789'
CAST(arr AS STRING) = '[1, null]'
CAST(st AS STRING) = '{1, a}'
CAST(bytes AS STRING) = 'é'
CAST(s AS BINARY) = bytes
CAST(s AS VARCHAR(2)) = 'abc'
try_cast(txt_day AS DATE) IS NOT NULL
CAST(txt_day AS DATE) = DATE '2024-03-10'
try_cast(txt_day AS TIMESTAMP) IS NOT NULL
CAST(txt_day AS TIMESTAMP) > TIMESTAMP '2024-03-10 12:00:00'
CAST(ts AS DATE) = dt
CAST(dt AS TIMESTAMP) = ts
CAST(ts AS BIGINT) < 0
CAST(ts AS DOUBLE) > 0
CAST(i AS TIMESTAMP) > TIMESTAMP '1970-01-01 00:00:10'
CAST(arr AS ARRAY<STRING>) = array('7')
CAST(tags AS ARRAY<INT>) IS NOT NULL
try_cast(i / k AS INT) IS NULL
-- Implicit casts
num > 1  -- lenient
num = 7  -- lenient
num IN (1, 7)  -- lenient
num BETWEEN 1 AND 10  -- lenient
num = i  -- lenient
num > 1.0
num > d
num = amount
num + 1 > 2
num * 1.5 > 2
abs(num) > 1
round(num) = 2
sqrt(num) > 1
coalesce(num, 0) > 1
i = '7'
i IN ('1', '7')
d > '1.5'
amount = '19.99'
flag = true
b = 'yes'
flag AND b
txt_day > DATE '2024-03-01'
txt_day = dt
txt_day < ts
dt > '2024-01-31'
dt = '2024-03-10 12:00:00'
dt IN ('2024-03-10', '2024-2-29')
ts >= '2024-03-10'
ts BETWEEN '2024-01-01' AND '2024-03-10T12:00:00Z'
dt < ts
dt = ts
length(i) = 2
length(amount) = 4
length(d) = 3
length(dt) = 10
i LIKE '2%'
i RLIKE '^[0-9]+$'
substring(i, 1, 4) = '2024'
concat(i, '-', k) = '0-1'
i || s = '0abc'
concat(d, '') = '1.0E-4'
concat(ts, '') = '2024-03-10 00:00:00'
concat_ws('|', dt, b, amount) LIKE '%true%'
upper(b) = 'TRUE'
instr(i, '2') = 1
replace(amount, '.', ',') = '1,50'
left(s, '2') = 'ab'
st.y > 1.0
-- LIKE
s LIKE 'a%'
s LIKE 'a_c'
s LIKE 'abc'
s LIKE '_'
s LIKE '%'
s NOT LIKE '%b%'
s LIKE 'a\_c'
s LIKE 'a\%c'
s NOT LIKE 'a\_c'
s LIKE 'a\\\\c'
s LIKE 'a!_c' ESCAPE '!'
s LIKE t
s LIKE concat(t, '%')
s LIKE ANY ('a%', '%3')
s LIKE ANY ('a\_c', 'x%')
s LIKE ALL ('a%', '%c')
s NOT LIKE ANY ('a%', '%c')
s NOT LIKE ALL ('a%', '%c')
s ILIKE 'abc'
s ILIKE 'é'
s ILIKE '%STRASSE%'
s ILIKE 'k'
s ILIKE 'A\_C'
like(s, 'a%')
-- Regular expressions
s RLIKE 'b'
s RLIKE '^abc$'
s RLIKE r'^\d+$'
s RLIKE '^\\d{3}$'
s RLIKE '^\d+$'
s RLIKE r'\Aabc\z'
s RLIKE r'abc\Z'
s RLIKE '^(abc|123)$|^$'
s RLIKE '^a.c$'
s RLIKE '(?s)^a.c$'
s RLIKE '^.$'
s RLIKE '^.{2,3}$'
s RLIKE r'\s'
s RLIKE r'^\S+$'
s RLIKE r'^[\s,a-c]+$'
s RLIKE r'^[^\s]+$'
s RLIKE r'^\w+$'
s RLIKE r'\W'
s RLIKE r'\babc\b'
s RLIKE r'\h'
s RLIKE r'\v'
s RLIKE r'\R'
s RLIKE '(?i)^abc$'
s RLIKE '(?i)é'
s RLIKE '(?i)^[a-z]+$'
s RLIKE '(?iu)é'
s RLIKE '^(?i:a)bc'
s RLIKE '(?m)^c$'
s RLIKE r'^\p{L}+$'
s RLIKE r'^\p{Lu}'
s RLIKE r'^\p{Alpha}+$'
s RLIKE r'\p{Punct}'
s RLIKE r'\P{ASCII}'
s RLIKE r'\p{IsGreek}'
s RLIKE r'[\u00c0-\u00ff]'
s RLIKE r'[^\x00-\x7F]'
s RLIKE r'\Qa.c\E'
s RLIKE r'^[\w.+-]+@[\w-]+\.[a-z]{2,}$'
s RLIKE r'^[\w-.]+$'
s RLIKE '^[]a]'
s RLIKE '^(?<first>[A-Z])[0-9]-'
s RLIKE '^a.*?c'
s RLIKE ''
s NOT RLIKE '[0-9]'
s REGEXP '^[A-Z]'
regexp_like(s, 'c$')
regexp(s, '^a')
s RLIKE '^a' || 'b'
s RLIKE '^(?!abc)'
s RLIKE 'a(?=b)'
s RLIKE '(?<=a)b'
s RLIKE r'(a)\1'
s RLIKE 'a++'
s RLIKE '(?>a)b'
s RLIKE '[a-z&&[^b]]'  -- refused
s RLIKE '^[[:alpha:]]+$'  -- refused
s RLIKE '(?x) a b'  -- refused
s RLIKE 'a{1,2000}'
s RLIKE '(a'  -- refused
s RLIKE t
regexp_extract(s, '([a-z]+)', 1) = 'abc'
regexp_extract(s, r'(\d+)-(\d+)', 2) = '22'
regexp_extract(s, '(b)(x)?', 2) = ''
regexp_extract(s, '(.)$') = 'c'
regexp_extract(s, '[a-z]+$', 0) = 'abc'
regexp_extract(s, '([a-z]+$)', 1) = 'abc'
regexp_extract(s, '[a-z]+') = ''  -- refused
size(regexp_extract_all(s, '([a-z])', 1)) = 3
regexp_replace(s, '[^a-z]', '') = 'abc'
regexp_replace(s, r'\s+', ' ') = s
regexp_replace(s, r'^\s+|\s+$', '') = 'abc'
regexp_replace(s, 'c$', 'x') = 'abx\n'
regexp_replace(s, '(a)(b)', '$2$1') = 'bac'
regexp_replace(s, '(c)$|(a)', '<$2>') LIKE '<a>%'
regexp_replace(s, 'b', r'\$') = 'a$c'
regexp_replace(s, 'b', t) = 'aac'
regexp_replace(s, '^0*', '') = '7'
regexp_replace(s, 'a*', 'x') = 'xx'
regexp_replace(s, 'a', 'x', 2) = 'abcxbc'
regexp_count(s, 'a') = 2
regexp_substr(s, '[0-9]+') IS NULL
regexp_instr(s, 'b') = 2
split(s, ',') = array('a', 'b', '', 'c', '')
size(split(s, r'\s+')) = 3
split(s, '[.]')[0] = 'a'
size(split(s, '')) = 3
size(split(s, ',', 2)) = 2
-- Text
length(s) = 3
char_length(s) = 1
len(s) = 2
octet_length(s) = 2
bit_length(s) = 24
length(bytes) = 2
upper(s) = s
lower(s) = s
ucase(s) = 'STRASSE'
lcase(s) = 'οδος'
initcap(s) = s
trim(s) = 'abc'
trim(s) <> ''
ltrim(s) = s
rtrim(s) = s
btrim(s) = 'abc'
btrim(s, 'ac') = 'b'
trim(BOTH 'a' FROM s) = 'bc'
trim(LEADING '0' FROM s) = '7'
trim(TRAILING 'cb' FROM s) = 'a'
substring(s, 2) = 'bc'
substring(s, 0, 2) = 'ab'
substring(s, -2) = 'bc'
substring(s, k) = 'bc'
substring(s, k, 2) = 'ab'
substr(s, 2, k) = 'b'
substring(s, -5, 3) = 'a'
substring(s FROM 1 FOR 1) = 'e'
left(s, k) = 'a'
right(s, k) = 'c'
right(s, 2) = 'bc'
substring_index(s, ',', 2) = 'a,b'
substring_index(s, 'b', k) = 'a'
split_part(s, ',', 2) = 'b'
split_part(s, 'b', k) = ''
split_part(s, t, 1) = s
instr(s, 'c') = 3
instr(s, t) > 0
locate('a', s) = 1
locate('a', s, 2) = 4
locate(t, s, k) > 0
position('c' IN s) = 3
contains(s, t)
startswith(s, t)
endswith(s, 'c')
concat(s, t) = 'abcabc'
s || t IS NULL
concat_ws('-', s, t) = s
concat_ws(t, 'x', s) IS NULL
concat_ws(',', tags) = 'a'
replace(s, 'a', 'x') = 'xbc'
replace(s, t, '') = s
translate(s, 'abc', 'x') = 'x'
overlay(s PLACING 'x' FROM 2) = 'axc'
lpad(s, 5, '0') = '00abc'
lpad(s, k, t) = 'a'
rpad(s, 4) = 'abc '
repeat(t, k) = 'aa'
reverse(s) = s
space(k) = ' '
ascii(s) = 97
chr(i) = 'A'
char(k + 64) = 'A'
levenshtein(s, 'abc') = 1
soundex(s) = 'R163'
find_in_set('b', s) = 2
elt(k, 'a', 'b') = 'b'
format_string('%s-%d', t, k) = 'abc-1'
format_number(amount, 1) = '1.5'
md5(s) = '900150983cd24fb0d6963f7d28e17f72'
sha1(s) LIKE 'a9%'
sha(s) LIKE 'a9%'
sha2(s, 256) LIKE 'ba%'
sha2(s, 512) LIKE 'dd%'
crc32(s) > 0
hash(s) % 2 = 0
xxhash64(s) > 0
hex(s) = '616263'
hex(i) = 'F'
bin(i) = '111'
unhex(num) IS NULL
conv(num, 10, 2) = '111'
base64(s) = 'YWJj'
unbase64(s) = bytes
encode(s, 'UTF-8') = bytes
decode(bytes, 'UTF-8') = 'abc'
url_encode(s) = s
url_decode(s) = s
parse_url(contact, 'HOST') = 'example.com'
to_number(num, '999') = 7
try_to_number(num, '999') IS NULL
to_char(amount, '99.99') = '19.99'
luhn_check(num)
mask(s) = 'xxx'
typeof(i) = 'int'
s COLLATE UTF8_LCASE = 'abc'  -- refused
-- Dates and timestamps
dt <= current_date()
ts < current_timestamp()
ts < now()
dt < due
year(dt) = 2024
year(txt_day) = 2024
quarter(dt) = 1
month(ts) = 3
day(dt) = 31
dayofmonth(ts) = 10
dayofweek(dt) IN (1, 7)
dayofweek(ts) = 1
weekday(dt) = 6
weekday(txt_day) = 6
dayofyear(dt) = 60
weekofyear(dt) = 53
dayname(dt) = 'Sun'
monthname(dt) = 'Mar'
hour(ts) = 23
hour(dt) = 0
hour(txt_day) = 12
minute(ts) = 30
second(ts) = 59
extract(YEAR FROM dt) = 2024
extract(WEEK FROM dt) = 1
extract(DOW FROM dt) = 1
extract(DAYOFWEEK_ISO FROM dt) = 7
extract(DOY FROM ts) = 70
extract(YEAROFWEEK FROM dt) = 2020
extract(SECOND FROM ts) = 56.789
date_part('MONTH', dt) = 3
date_part('dow', ts) = 1
datediff(due, dt) > 30
datediff(ts, seen) = 0
date_diff(txt_day, dt) = 0
datediff(DAY, ts, seen) = 0
timestampdiff(HOUR, ts, seen) = 0
timestampdiff(MONTH, dt, due) = 1
timestampdiff(YEAR, ts, seen) = 0
months_between(due, dt) > 1
months_between(ts, seen) = 0
date_add(dt, k) > due
date_add(ts, 1) = DATE '2024-03-11'
date_sub(dt, 1) = DATE '2024-02-28'
date_sub(dt, k + 1) < due
dateadd(DAY, 1, ts) > seen
timestampadd(MONTH, k, ts) > seen
add_months(dt, 1) = DATE '2024-02-29'
add_months(dt, k) = last_day(add_months(dt, k))
last_day(dt) = dt
next_day(dt, 'MON') = DATE '2024-03-11'
dt + 1 > due
dt - k < due
dt + INTERVAL 1 MONTH > due
dt - INTERVAL '1' YEAR < due
dt + INTERVAL 12 HOURS = seen
ts + INTERVAL 1 DAY > seen
ts - INTERVAL '90' MINUTE < seen
ts + INTERVAL 1 DAY 2 HOURS > seen
ts + INTERVAL '1 day' > seen
ts + INTERVAL '1 02:00:00' DAY TO SECOND > seen
ts + k * INTERVAL 1 HOUR > seen
seen - ts > INTERVAL 1 HOUR
seen - ts < INTERVAL 30 DAYS
due - dt > INTERVAL 30 DAYS
CAST(due - dt AS INT) > 30
due - dt > 30  -- lenient
ts + make_interval(0, 0, 0, k) > seen
trunc(dt, 'MM') = DATE '2024-03-01'
trunc(dt, 'YEAR') = DATE '2024-01-01'
trunc(dt, 'week') = DATE '2024-03-04'
trunc(dt, 'DAY') IS NULL
date_trunc('DAY', ts) = ts
date_trunc('hour', ts) = ts
date_trunc('QUARTER', dt) = TIMESTAMP '2024-01-01 00:00:00'
make_date(2023, k, 29) IS NOT NULL
make_timestamp(2024, 3, 10, k, 0, 0) < ts
to_date(txt_day) = dt
to_date(ts) = dt
date(txt_day) = DATE '2024-03-10'
to_date(txt_day, 'yyyy-MM-dd') IS NOT NULL
to_date(txt_day, 'dd/MM/yyyy') = DATE '2024-03-10'
to_date(txt_day, 'd/M/yyyy') IS NOT NULL
to_date(txt_day, 'dd/MM/yy') IS NOT NULL
to_date(txt_day, 'yyyyMMdd') IS NOT NULL
to_date(txt_day, 'dd MMM yyyy') IS NOT NULL
to_date(txt_day, 'dd MMMM yyyy') IS NOT NULL
to_date(i, 'yyyyMMdd') IS NOT NULL
try_to_date(txt_day, 'yyyy-MM') IS NULL
to_timestamp(txt_day) > seen
to_timestamp(txt_day, 'yyyy-MM-dd HH:mm:ss') IS NOT NULL
to_timestamp(txt_day, "yyyy-MM-dd'T'HH:mm:ss") IS NOT NULL
to_timestamp(txt_day, "yyyy-MM-dd'T'HH:mm:ss'Z'") IS NOT NULL
to_timestamp(txt_day, "yyyy-MM-dd'T'HH:mm:ssXXX") IS NOT NULL
to_timestamp(txt_day, 'yyyy-MM-dd HH:mm:ss.SSS') IS NOT NULL
try_to_timestamp(txt_day) IS NULL
try_to_timestamp(txt_day, 'dd/MM/yyyy') IS NULL
date_format(dt, 'yyyy-MM') = '2024-03'
date_format(ts, 'd/M/yy h:mm a') LIKE '%PM'
date_format(ts, "yyyy-MM-dd'T'HH:mm:ss.SSS") LIKE '%.789'
date_format(ts, 'EEE EEEE MMM MMMM') LIKE 'Sun%'
date_format(ts, 'E') = 'Sun'
date_format(ts, 'y D') = '2024 70'
date_format(ts, 'ss.S') = '56.7'
date_format(txt_day, 'HH') = '12'
unix_timestamp(ts) > 0
unix_timestamp(dt) = 0
unix_timestamp(txt_day) > 0
unix_timestamp(txt_day, 'yyyy-MM-dd') > 0
to_unix_timestamp(txt_day, 'dd/MM/yyyy') > 0
from_unixtime(i) LIKE '1970%'
from_unixtime(i, 'yyyy') = '1970'
timestamp_seconds(i) < ts
timestamp_millis(i) < ts
timestamp_micros(i) < ts
unix_seconds(ts) < 0
unix_millis(ts) % 1000 = 789
unix_micros(ts) > 0
unix_date(dt) = 0
date_from_unix_date(k) = dt
from_utc_timestamp(ts, 'America/New_York') < seen
to_utc_timestamp(ts, 'Asia/Tokyo') < seen
from_utc_timestamp(ts, '+02:00') > seen
-- Arrays, maps and structs
size(arr) > 0
size(arr) IS NULL
cardinality(tags) = 2
array_size(arr) = 1
size(m) = 1
arr[0] = 1
arr[1] IS NULL
arr[k] > 0
get(arr, k) IS NULL
element_at(arr, 1) = 1
element_at(arr, -1) = 3
element_at(arr, k) IS NULL
try_element_at(arr, k) IS NULL
array_contains(arr, 1)
array_contains(arr, k)
array_contains(tags, t)
array_contains(array('abc', 'a'), s)
array_position(arr, 1) = 0
array_max(arr) = 3
array_min(arr) = 1
size(array_distinct(arr)) = size(arr)
arrays_overlap(arr, other)
size(array_intersect(arr, other)) > 0
size(array_except(arr, other)) = 0
size(array_union(arr, other)) = 3
array_remove(arr, 1) = array(2, 3)
array_compact(arr) = arr
array_append(arr, k) = array(7, -2)
array_prepend(arr, 0) = array(0, 7)
array_repeat(t, k) = tags
array_join(tags, ',') = 'a'
array_join(tags, ',', '?') = 'a,?'
sort_array(arr) = arr
sort_array(arr, false) = arr
array_sort(arr) = arr
reverse(arr) = arr
slice(arr, 2, 2) = array(2, 3)
slice(arr, k, 2) = array(1, 2)
concat(arr, other) = arr
flatten(array(arr, other)) = arr
sequence(1, k) = arr
arr = other
arr < other
arr IN (array(7), array(1, NULL))
exists(arr, x -> x > 2)
forall(arr, x -> x > 0)
forall(tags, x -> length(x) = 1)
size(filter(arr, x -> x > k)) = 1
filter(arr, (x, n) -> n = 0) = array(1)
transform(arr, x -> x * 2) = array(2, 4, 6)
transform(arr, (x, n) -> x + n) = array(1, 3, 5)
transform(arr, x -> x / 2)[0] = 0.5
exists(split(num, ','), x -> x > 1.0)
aggregate(arr, 0, (total, x) -> total + x) = 6
zip_with(arr, other, (x, y) -> x + y) = array(2, 4, 6)
m['a'] = 1
m[t] IS NULL
element_at(m, 'b') = 2
try_element_at(m, 'a') IS NULL
map_contains_key(m, 'a')
array_contains(map_keys(m), 'a')
array_contains(map_values(m), 1)
map('a', 1, 'b', 2)[t] = 1
str_to_map(s, ',', '=')['x'] = '1'
st.x > 0
st.y = 'a'
st['x'] = 1
st IS NULL
st.x IS NULL
st = named_struct('x', 1, 'y', 'a')
struct(i, k) = struct(k, i)
-- JSON
get_json_object(js, '$.a') = '1'
get_json_object(js, '$.a') IS NULL
get_json_object(js, '$.a.b') = '2'
get_json_object(js, '$.b[1]') = '2'
get_json_object(js, '$[0]') = '1'
get_json_object(js, '$[*].a') = '1'
get_json_object(js, "$['a b']") = '1'
get_json_object(js, '$') IS NOT NULL
get_json_object(js, '$.a') > 1.0
from_json(js, 'a STRING').a = '1'  -- strict
from_json(js, 'a INT').a IS NULL  -- strict
size(from_json(js, 'ARRAY<INT>')) = 3  -- strict
json_array_length(js) = 3
array_contains(json_object_keys(js), 'a')
try_parse_json(js) IS NOT NULL
to_json(st) = '{"x":1,"y":"a"}'
to_json(arr) = '[1,null]'
-- Functions of functions
upper(trim(s)) IN ('ABC', 'STRASSE')
length(trim(lower(s))) BETWEEN 1 AND 3
lower(upper(s)) = lower(s)
coalesce(nullif(trim(s), ''), 'none') = 'none'
CAST(regexp_replace(num, '[^0-9]', '') AS BIGINT) > 10
CAST(split(txt_day, '-')[1] AS INT) = 3
try_cast(substring(txt_day, 1, 4) AS INT) + 1 = 2025
lpad(i, 4, '0') = '0007'
lpad(CAST(floor(amount) AS STRING), 3, '0') = '019'
concat(round(d, 1), '') = '1.5'
concat(amount * 1.5, '') = '0.150'
concat(i * 1.5, '') = '1.5'
concat(i / 4, '') = '0.25'
concat(sqrt(i), '') = '1.0'
concat(year(dt), '-', month(dt)) = '2024-3'
concat(date_add(dt, 1), '') = '2024-03-11'
concat(date_trunc('MONTH', ts), '') = '2024-03-01 00:00:00'
concat(ts + INTERVAL 1 HOUR, '') = '2024-03-10 01:00:00'
concat(dt + INTERVAL 1 HOUR, '') = '2024-03-10 01:00:00'
concat(to_timestamp(txt_day), '') LIKE '%:56'
concat(coalesce(ts, seen), '') LIKE '%:00'
concat(greatest(dt, ts), '') LIKE '%:00'
concat(if(b, i, d), '') = '0.0'
concat(if(b, i, amount), '') = '0.00'
CAST(d * amount AS INT) = 1
CAST(amount / 2 AS INT) = 0
CAST(i / 2 AS INT) = 3
CAST(i / 8 AS DECIMAL(12,2)) = 0.88
CAST(pow(k, 2) / 2 AS INT) = 4
CAST(coalesce(d, 0) AS INT) = 1
CAST(abs(e - 1) AS INT) = 1
CAST(months_between(due, dt) AS INT) = 1
CAST(regexp_count(s, 'a') / 2 AS INT) = 0
round(i / 8, 2) = 0.88
round(d * amount, 2) > 1
floor(i / 2) = -4
floor(datediff(due, dt) / 365.25) >= 18
ceil(amount * 1.5) = 1
-(-i) > 0
i - -1 > 0
k - (i - 1) > 0
2 * (k + 1) % 3 = 1
length(s) - k > 0
year(dt) * 100 + month(dt) = 202403
size(arr) - 1 = k
arr[size(arr) - 1] = 3
dt + (k + 1) > due
dt + size(arr) > due
date_add(dt, length(t)) > due
date_add(dt, 1) - 1 = dt
last_day(txt_day) = DATE '2024-03-31'
add_months(ts, 1) > due
year(to_date(txt_day, 'dd/MM/yyyy')) = 2024
coalesce(try_to_date(txt_day, 'dd/MM/yyyy'), try_to_date(txt_day)) = dt
to_date(txt_day, 'dd/MM/yyyy') > '2024-03-01'
date_format(dt, 'yyyyMMdd') > 20240101
CAST(concat(abs(k), '5000') AS DATE) IS NULL  -- strict
get_json_object(replace(js, '"', "'"), '$.a') IS NULL
from_unixtime(big) > '2024'  -- strict
unix_timestamp(seen) - unix_timestamp(ts) > 3600
hour(from_utc_timestamp(ts, 'Asia/Tokyo')) = 9
try_add(dt, INTERVAL 1 MONTH) > due
coalesce(try_add(i, k), 0) > 0
sequence(due, DATE '2024-04-30', INTERVAL 1 DAY)[1] = DATE '2024-03-11'
exists(tags, x -> upper(x) = 'A' AND length(x) > 0)
forall(tags, x -> x RLIKE '^[a-z]$')
exists(arr, x -> array_contains(other, x))
exists(arr, x -> exists(other, y -> x + y = 2))
array_contains(transform(tags, x -> upper(x)), 'A')
array_contains(split(s, ','), 'b')
array_contains(arr, 1.0)
array_join(array_distinct(sort_array(tags)), '') = 'Ba'
array_join(arr, '-') = '1-2-3'
concat_ws('-', array_union(tags, array('z'))) = 'z'
element_at(split(s, ','), -1) = ''
get(split(s, ','), 1) = 'b'
map_values(m)[0] = 1
size(map_keys(m)) = 2
CAST(m AS STRING) = '{a -> 1, b -> 2}'
from_json(js, 'b ARRAY<STRING>').b[0] = '1'  -- strict
regexp_extract(s, r'(\w)(\w)$', 2) || 'x' = 'cx'
regexp_replace(s, r'(\w)\w*', '$1.') = 'a.'
regexp_replace(s, r'\\', '/') = 'a/c'
regexp_replace(s, 'b', r'\\') = r'a\c'
regexp_replace(s, "'", '') = 'its'
regexp_replace(s, r'\s*', '') = 'abc'
regexp_replace(s, '^(.*)$', '<$1>') = '<abc>'
s RLIKE r'^[^\W_]+$'
s RLIKE r'^[a-z\-\]\[]+$'
s RLIKE r'^\x61\u0062\0143'
s RLIKE '^[A-Za-zÀ-ÿ ]+$'
s RLIKE '(?i)^[^a]'
s RLIKE 'a}|b]'
s LIKE 'a\\_c'
s ILIKE ANY ('A%', '%É')
substring(bytes, 1, 1) = X'61'
substring(s, length(s)) = 'c'
substring(s, instr(s, 'b') + 1) = 'c'
trim(t FROM s) = 'bc'
replace(s, t, 'x') = s
translate(s, 'aab', 'xyz') = 'xzc'
overlay(s PLACING 'xy' FROM k FOR 1) = 'axyc'
format_string('%05d|%.2f|%s%%', k, e, b) LIKE '0%'
i NOT IN (1, 2) AND NOT k BETWEEN 1 AND 2 OR s IS NULL
NOT b IS NULL
NOT (k = 0 OR i / k > 1) IS NULL
b AND (k = 0 OR i / k > 1) AND c
(k <> 0 AND i / k > 1) OR b
i = 1 = b
ts BETWEEN dt AND due
ts > current_date() - INTERVAL 36500 DAYS
atanh(e) > 0
sinh(d) > 1
cosh(d) > 2
cot(e) > 0
getbit(i, 0) = 1
convert_timezone('Europe/Brussels', ts) > seen
to_json(st, map('ignoreNullFields', 'false')) = '{}'
-- Ready-made conditions, of which Spark is given the expansion
is_email(contact)
is_email(s)
is_uuid(contact)
is_ip_address(contact)
is_ip_address(contact, 4)
is_ip_address(contact, 6)
is_url(contact)
is_country_code(contact)
is_country_code(upper(contact))
is_country_code(contact, 3)
is_currency_code(contact)
is_json(js)
is_json(num)
not_blank(s)
not_blank(i)
not_in_future(dt)
not_in_future(ts)
not_in_future(txt_day)
