i >= 0
i BETWEEN -1 AND 7
i NOT BETWEEN k AND 100
i IN (0, 1, NULL)
i NOT IN (0, 1, 2147483648)
i <=> k
i IS DISTINCT FROM k OR b
i > 0.5
i / 2 = 3.5
i % 2 = -1
i + k > 0
i - k < 100
i * k >= 0
-i < 0
abs(i) <= 7
tiny + tiny > 0
big >= -9223372036854775808
big > 9007199254740992
coalesce(big, 0) < 9223372036854775808
big + 1 > big
big > d
big / 3 > 2
big * amount >= 0
d >= 0
d > 5
d = 0
d <> 0.1
d < 1e20
d <=> e
d <= e
d IN (0, 1.5, 100, 0.1, 2.5)
d NOT IN (0, 1)
d BETWEEN 0 AND 1.005
d - d < 1
d * e >= 0
-d > 0
abs(d) < 2.5
d / 2 = 0.25
NOT isnan(d)
coalesce(d, e, 0) > 0
f > 0.1
f = 1.5
f < d
f = i
amount >= 0
amount > 0.1
amount = 0.10
amount < 9999999999.985
amount IN (0.1, 1, 19.99)
amount BETWEEN -1.5 AND 0.05
amount * rate < 0.5
amount + rate - i > 0
amount > i
abs(amount - rate) < 0.7
coalesce(amount, 0) >= 0
wide < 12345678901234567890.12345679
wide > 0
wide >= amount
b
NOT b
b AND c
b OR NOT c
b = c
b IS TRUE
b IS NOT FALSE
(i > 0) = b
NOT i > 0 AND b OR c
i IS NULL OR i > 0
CASE WHEN b THEN i > 0 WHEN c THEN k > 0 ELSE true END
CASE t WHEN 'a' THEN 1 WHEN 'b' THEN 2.5 END > 1
if(b, amount, 0) >= 0
s = 'abc'
s <> ''
s > 'a'
s < t
s = 'it''s'
s = 'a\\c'
s = 'say "hi"'
s IN ('abc\n', '~\\', 'é', 'a\tb')
s NOT IN ('a', 'ab', 'abc', 'ABC', '')
s LIKE 'a_c'
s LIKE 'a\\_c'
s LIKE '%\\%%'
s LIKE '%\\\\%'
s NOT LIKE 'a%'
s LIKE '_'
s LIKE '%'
length(s) = 3
char_length(s) BETWEEN 1 AND 2
length(trim(s)) > 0
trim(s) = s
ltrim(s) = 'abc '
rtrim(s) = ''
upper(s) = s
lower(s) = s
upper(s) = 'STRASSE'
lower(s) IN ('οδος', 'k', 'é')
substring(s, 2, 1) = 'a'
substr(s, 3) = 'c'
left(s, 2) = 'ab'
right(s, 1) = 'c'
startswith(s, 'a_')
endswith(s, 'c')
coalesce(s, t) = 'abc'
s RLIKE '^abc$'
s RLIKE '^a.c$'
s RLIKE 'a_c'
s RLIKE 'a%c'
s RLIKE '^a_'
s RLIKE 'a[.]c'
s RLIKE r'a\.c|a\\c'
s RLIKE r'^\d+$'
s RLIKE r'^\w+\z'
s RLIKE r'\s'
s RLIKE r'^\S+$'
s RLIKE r'^[\w.+-]+@[^@\s]+$'
s RLIKE r'^[\d-a]+$'
s RLIKE '^(abc|ab)$'
s RLIKE '^(a|ab)?$|^1'
s RLIKE '^[^a-z]*$'
s RLIKE '^.{2,3}$'
s NOT RLIKE '^[A-Z][0-9]-[0-9]{2}'
s RLIKE "it's"
s RLIKE ''
regexp_like(s, 'é')
dt >= DATE '2024-01-01'
dt > '2024-02-29'
dt <= due
dt IN ('2024-03-10', '1970-01-01')
dt BETWEEN '1900-01-01' AND '9999-12-31'
year(dt) = 2024
month(dt) > 2 AND day(dt) < 31
coalesce(due, dt) = dt
ts >= TIMESTAMP '2024-01-01 00:00:00'
ts < '2259-12-31 23:59:59'
ts > '2024-03-10 12:34:56.789'
ts >= '2024-03-10T13:34:56.789+01:00'
ts >= DATE '2024-03-10'
ts BETWEEN '1900-01-01' AND '2024-02-29 23:59:59.999999'
ts IN ('1970-01-01', '2024-03-10')
ts <= seen
arr IS NOT NULL
st.x > 0
ST.Y = 'a'
d = 0 OR d = 1 OR d = 2.5 OR d = 100
s RLIKE r'^a\\c\z'
s RLIKE r'a[\\]c'
TIMESTAMP '2024-01-01' > ts
ts <=> '2024-03-10' OR ts <> '1970-01-01'
f <= 0.1
s NOT RLIKE 'c$'
is_email(contact)
is_uuid(contact)
is_ip_address(contact)
is_url(contact)
is_country_code(contact)
is_currency_code(contact)
not_blank(s)
