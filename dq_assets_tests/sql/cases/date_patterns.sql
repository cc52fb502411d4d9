-- Writing
date_format(ts, 'y yy yyy yyyy M MM MMM MMMM L LL LLL LLLL d dd D DDD E EEEE')
date_format(ts, 'a h hh H HH k kk K KK m mm s ss S SS SSS SSSSSS SSSSSSSSS Q QQ QQQ')
date_format(dt, 'G GGGG yyyyy DD F q qqq QQQQ qqqq[ HH]')
date_format(ts, "yyyy-MM-dd'T'HH:mm 'o''clock' '' 100% %d é")
date_format(dt, 'yyyyMMdd')
date_format(txt_day, 'HH:mm')
date_format(date_add(DATE '9999-12-31', k), 'y yy yyyy-MM')  -- strict on a cluster
date_format(date_sub(DATE '0001-01-01', k * 100), 'y yy yyyy')  -- strict on a cluster
date_format(date_sub(DATE '0001-01-01', k * 100), 'yyyy G')
date_format(ts, 'X XXX x xxx Z ZZZZ ZZZZZ O VV')
date_format(ts, '')
date_format(ts, NULL)
date_format(ts, 'YYYY-ww')  -- refused
date_format(ts, 'HH z')  -- refused
date_format(ts, t)  -- refused
date_format(TIME '13:04:05.6', 'h:mm:ss.SS a')
to_char(dt, 'MMM yyyy')
to_varchar(ts, 'HH:mm')
to_char(CAST(ts AS TIMESTAMP_NTZ), 'd/M/y H')
from_unixtime(i)
from_unixtime(amount, 'yyyy DDD')
from_unixtime(big)  -- strict
-- Reading
to_date(txt_day)
try_to_date(txt_day)
to_date(i)
to_timestamp(txt_day)
to_timestamp_ltz(amount)
try_to_timestamp(txt_day)
to_timestamp_ntz(txt_day)
to_date(txt_day, 'd/M/y')
to_date(txt_day, 'dd/MM/yy')
to_date(i, 'yyyyMMdd')
to_date(ts, 'yyyy')
to_date(txt_day, NULL)
try_to_date(txt_day, 'dd MMM yyyy')
try_to_date(txt_day, 'd MMMM yyyy')
try_to_date(CASE n % 5 WHEN 0 THEN '2024 060' WHEN 1 THEN '2023 366' WHEN 2 THEN '2024 366' WHEN 3 THEN '2024 000' WHEN 4 THEN '2024 60' END, 'yyyy DDD')
try_to_date(CASE n % 3 WHEN 0 THEN '02-28' WHEN 1 THEN '02-29' WHEN 2 THEN '2-1' END, 'MM-dd')
try_to_date(CASE n % 4 WHEN 0 THEN '003/01/24' WHEN 1 THEN '1/1/0' WHEN 2 THEN '0/1/2024' WHEN 3 THEN '1/13/2024' END, 'd/M/y')
to_timestamp(txt_day, 'yyyy-MM-dd HH:mm:ss.SSS')
to_timestamp(txt_day, 'yyyy-MM-dd HH:mm:ss.SSSSSSS')
to_timestamp(txt_day, "yyyy-MM-dd't'HH:mm:ssXXX")
try_to_timestamp(txt_day, 'yyyy-MM-dd[ HH[:mm[:ss]]]')
try_to_timestamp(txt_day, '[yyyy-MM-dd][dd/MM/yyyy]')
try_to_timestamp(txt_day, 'yyyy-MM-dd HH:mm:ss Z')
try_to_timestamp(txt_day, 'yyyy-MM-dd HH:mm:ss VV')
try_to_timestamp(txt_day, 'yyyy-MM-dd HH:mm:ss z')  -- strict
to_timestamp_ntz(txt_day, "yyyy-MM-dd'T'HH:mm:ssX")
to_timestamp_ntz(txt_day, "yyyy-MM-dd'T'HH:mm:ssXXX")
try_to_timestamp(CASE n % 7 WHEN 0 THEN '12:30 AM' WHEN 1 THEN '12:30 pm' WHEN 2 THEN '1:05 PM' WHEN 3 THEN '13:05 PM' WHEN 4 THEN '0:05 AM' WHEN 5 THEN '13:05 AM' WHEN 6 THEN '11:60 AM' END, 'h:mm a')
try_to_timestamp(CASE n % 5 WHEN 0 THEN '12:30 AM' WHEN 1 THEN '12:30 pm' WHEN 2 THEN '01:05 PM' WHEN 3 THEN '13:05 PM' WHEN 4 THEN '00:05 AM' END, 'HH:mm a')
try_to_timestamp(CASE n % 4 WHEN 0 THEN '0 AM' WHEN 1 THEN '0 PM' WHEN 2 THEN '11 PM' WHEN 3 THEN '12 PM' END, 'K a')
try_to_timestamp(CASE n % 5 WHEN 0 THEN '24' WHEN 1 THEN '00' WHEN 2 THEN '01' WHEN 3 THEN '12' WHEN 4 THEN '25' END, 'kk')
try_to_timestamp(CASE n % 2 WHEN 0 THEN '12' WHEN 1 THEN '01' END, 'hh')
try_to_timestamp(CASE n % 4 WHEN 0 THEN '930' WHEN 1 THEN '1230' WHEN 2 THEN '30' WHEN 3 THEN '2460' END, 'Hmm')
try_to_timestamp(CASE n % 3 WHEN 0 THEN '20240310123456' WHEN 1 THEN '2024031012345' WHEN 2 THEN '20240310123460' END, 'yyyyMMddHHmmss')
try_to_timestamp(CASE n % 2 WHEN 0 THEN '20240310123456789' WHEN 1 THEN '2024031012345678' END, 'yyyyMMddHHmmssSSS')  -- refused
try_to_timestamp(CASE n % 6 WHEN 0 THEN '1 asia/tokyo' WHEN 1 THEN '1 utc' WHEN 2 THEN '1 America/New_York' WHEN 3 THEN '1 +05:30' WHEN 4 THEN '1 Mars/Base' WHEN 5 THEN '1 GMT-01:00' END, 'H VV')
try_to_timestamp(CASE n % 2 WHEN 0 THEN '10032024' WHEN 1 THEN '1032024' END, 'ddMMyyyy')
to_timestamp(txt_day, 'EEE yyyy')  -- refused
to_date(txt_day, 'yyyy-mm-dd HH:mm:ss')  -- refused
to_date(txt_day, 'Mdyyyy')  -- refused
unix_timestamp(txt_day)
to_unix_timestamp(txt_day, 'dd/MM/yyyy')
try_to_timestamp(elt(n % 4 + 1, '20240101240000', '20240101235960', '20240229235959', '20230229000000'), 'yyyyMMddHHmmss')
