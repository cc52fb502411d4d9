from_utc_timestamp(ts, 'America/New_York')
from_utc_timestamp(txt_day, 'GMT+5:30')
from_utc_timestamp(ts, CASE n % 11 WHEN 0 THEN 'Asia/Tokyo' WHEN 1 THEN 'UTC' WHEN 2 THEN 'PST' WHEN 3 THEN 'EST' WHEN 4 THEN '-0330' WHEN 5 THEN 'Z' WHEN 6 THEN 'asia/tokyo' WHEN 7 THEN 'Mars/Base' WHEN 8 THEN '+19' WHEN 9 THEN 'Etc/GMT+3' WHEN 10 THEN 'CET' END)
from_utc_timestamp(ts, 'Mars/Base')  -- refused
from_utc_timestamp(ts, NULL)
to_utc_timestamp(timestamp_seconds(1730595600 + (n - 30) * 900), 'America/New_York')
to_utc_timestamp(timestamp_seconds(1710036000 + (n - 30) * 900), 'America/New_York')
to_utc_timestamp(ts, CASE n % 4 WHEN 0 THEN 'Australia/Lord_Howe' WHEN 1 THEN 'IST' WHEN 2 THEN '+2' WHEN 3 THEN 'x' END)
convert_timezone('Asia/Kolkata', 'America/Sao_Paulo', CAST(ts AS TIMESTAMP_NTZ))
convert_timezone('+02:00', 'UTC', dt)
-- zone: America/New_York
CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END) AS STRING)
CAST((CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END) AS TIMESTAMP_NTZ) + INTERVAL 50 MINUTES) AS TIMESTAMP)
CAST(CAST((CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END) AS TIMESTAMP_NTZ) + INTERVAL 50 MINUTES) AS STRING) AS TIMESTAMP)
CAST(CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END) AS DATE) AS TIMESTAMP)
timestamp_seconds(-86400 + CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END) + INTERVAL 24 HOURS
timestamp_seconds(86400 + CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END) - INTERVAL 1 DAY
timestamp_seconds(2592000 + CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END) - INTERVAL 1 MONTH
date_trunc('HOUR', timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END))
date_trunc('DAY', timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END))
date_format(timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END), 'HH:mm X XXX x ZZZZ O')
current_timezone()
CAST(txt_day AS TIMESTAMP)
CAST(concat(' ', CAST((CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END) AS TIMESTAMP_NTZ) + INTERVAL 50 MINUTES) AS STRING)) AS TIMESTAMP)
CAST(concat(CAST((CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END) AS TIMESTAMP_NTZ) + INTERVAL 50 MINUTES) AS STRING), ' America/New_York') AS TIMESTAMP)
to_timestamp(CAST((CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END) AS TIMESTAMP_NTZ) + INTERVAL 50 MINUTES) AS STRING), 'yyyy-MM-dd HH:mm:ss')
to_date(txt_day, "yyyy-MM-dd'T'HH:mm:ssXXX")
to_timestamp(CAST(ts AS TIMESTAMP_NTZ), 'yyyy')
SELECT TIMESTAMP '2024-03-09 12:00' + INTERVAL 24 HOURS, TIMESTAMP '2024-11-03 01:30:00', TIMESTAMP '1883-11-18 12:02:00'
make_timestamp(2024, 11, 3, k, 30, 0)
timestampadd(HOUR, 24, ts)
timestampadd(MONTH, k, ts)
timestampdiff(HOUR, seen, timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END))
seen - ts
ts - CAST(ts AS TIMESTAMP_NTZ)
dt + INTERVAL 36 HOURS
months_between(timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END), seen)
hour((CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END) AS TIMESTAMP_NTZ) + INTERVAL 50 MINUTES)) * 100 + hour(timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END))
unix_timestamp(dt)
date_trunc('MONTH', ts)
date_format(dt - INTERVAL 100 YEARS, 'yyyy HH XXX XXXXX O')
convert_timezone('Europe/Brussels', ts)
sequence(seen - INTERVAL 1 DAY, seen + INTERVAL 1 DAY, INTERVAL 12 HOURS)
sequence(seen - INTERVAL 3 DAYS, seen + INTERVAL 3 DAYS, INTERVAL 36 HOURS)
time_bucket(INTERVAL 1 DAY, timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END))
time_bucket(INTERVAL 36 HOURS, timestamp_seconds(CASE WHEN n < 30 THEN 1730613600 + (n - 15) * 1200 ELSE 1710054000 + (n - 45) * 1200 END))
time_bucket(INTERVAL 7 HOURS, ts)
time_bucket(INTERVAL 3 MONTHS, ts)
SELECT window(ts, '1 day'), count(*) FROM t GROUP BY window(ts, '1 day')
-- zone: Australia/Lord_Howe
CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1712415600 + (n - 15) * 1200 ELSE 1728142200 + (n - 45) * 1200 END) AS STRING)
CAST((CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1712415600 + (n - 15) * 1200 ELSE 1728142200 + (n - 45) * 1200 END) AS TIMESTAMP_NTZ) + INTERVAL 50 MINUTES) AS TIMESTAMP)
CAST(CAST((CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1712415600 + (n - 15) * 1200 ELSE 1728142200 + (n - 45) * 1200 END) AS TIMESTAMP_NTZ) + INTERVAL 50 MINUTES) AS STRING) AS TIMESTAMP)
CAST(CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1712415600 + (n - 15) * 1200 ELSE 1728142200 + (n - 45) * 1200 END) AS DATE) AS TIMESTAMP)
timestamp_seconds(-86400 + CASE WHEN n < 30 THEN 1712415600 + (n - 15) * 1200 ELSE 1728142200 + (n - 45) * 1200 END) + INTERVAL 24 HOURS
timestamp_seconds(86400 + CASE WHEN n < 30 THEN 1712415600 + (n - 15) * 1200 ELSE 1728142200 + (n - 45) * 1200 END) - INTERVAL 1 DAY
timestamp_seconds(2592000 + CASE WHEN n < 30 THEN 1712415600 + (n - 15) * 1200 ELSE 1728142200 + (n - 45) * 1200 END) - INTERVAL 1 MONTH
date_trunc('HOUR', timestamp_seconds(CASE WHEN n < 30 THEN 1712415600 + (n - 15) * 1200 ELSE 1728142200 + (n - 45) * 1200 END))
date_trunc('DAY', timestamp_seconds(CASE WHEN n < 30 THEN 1712415600 + (n - 15) * 1200 ELSE 1728142200 + (n - 45) * 1200 END))
date_format(timestamp_seconds(CASE WHEN n < 30 THEN 1712415600 + (n - 15) * 1200 ELSE 1728142200 + (n - 45) * 1200 END), 'HH:mm X XXX x ZZZZ O')
-- zone: America/Sao_Paulo
CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1518919200 + (n - 15) * 1200 ELSE 1541300400 + (n - 45) * 1200 END) AS STRING)
CAST((CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1518919200 + (n - 15) * 1200 ELSE 1541300400 + (n - 45) * 1200 END) AS TIMESTAMP_NTZ) + INTERVAL 50 MINUTES) AS TIMESTAMP)
CAST(CAST((CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1518919200 + (n - 15) * 1200 ELSE 1541300400 + (n - 45) * 1200 END) AS TIMESTAMP_NTZ) + INTERVAL 50 MINUTES) AS STRING) AS TIMESTAMP)
CAST(CAST(timestamp_seconds(CASE WHEN n < 30 THEN 1518919200 + (n - 15) * 1200 ELSE 1541300400 + (n - 45) * 1200 END) AS DATE) AS TIMESTAMP)
timestamp_seconds(-86400 + CASE WHEN n < 30 THEN 1518919200 + (n - 15) * 1200 ELSE 1541300400 + (n - 45) * 1200 END) + INTERVAL 24 HOURS
timestamp_seconds(86400 + CASE WHEN n < 30 THEN 1518919200 + (n - 15) * 1200 ELSE 1541300400 + (n - 45) * 1200 END) - INTERVAL 1 DAY
timestamp_seconds(2592000 + CASE WHEN n < 30 THEN 1518919200 + (n - 15) * 1200 ELSE 1541300400 + (n - 45) * 1200 END) - INTERVAL 1 MONTH
date_trunc('HOUR', timestamp_seconds(CASE WHEN n < 30 THEN 1518919200 + (n - 15) * 1200 ELSE 1541300400 + (n - 45) * 1200 END))
date_trunc('DAY', timestamp_seconds(CASE WHEN n < 30 THEN 1518919200 + (n - 15) * 1200 ELSE 1541300400 + (n - 45) * 1200 END))
date_format(timestamp_seconds(CASE WHEN n < 30 THEN 1518919200 + (n - 15) * 1200 ELSE 1541300400 + (n - 45) * 1200 END), 'HH:mm X XXX x ZZZZ O')
