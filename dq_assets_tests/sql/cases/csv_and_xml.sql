from_csv(s, 'a STRING, b STRING, c STRING')
from_csv(nullif(num, '١٢'), 'a INT, b BIGINT')
from_csv(num, 'a DOUBLE', map('sep', ';'))
from_csv(nullif(num, '١٢'), 'a DECIMAL(9, 1)', map('delimiter', '||'))
from_csv(flag, 'a BOOLEAN')
from_csv(txt_day, 'a DATE')
from_csv(txt_day, 'a TIMESTAMP')
from_csv(txt_day, 'a DATE', map('dateFormat', 'dd/MM/yyyy'))
from_csv('"a,b",,"",x"y,"a""b","a\\"b", "q" ,"a\\\\b","a\\b","open', 'a STRING, b STRING, c STRING, d STRING, e STRING, f STRING, g STRING, h STRING, i STRING, j STRING')
from_csv('"a""b,c";NA;"";', 'a STRING, b STRING, c STRING, d STRING', map('escape', '"', 'sep', ';', 'nullValue', 'NA'))
from_csv('"a"b,c', 'a STRING, b STRING') -- strict
from_csv(nullif(nullif(num, '١٢'), ''), 'a INT', map('mode', 'FAILFAST'))
from_csv(s, 'ARRAY<INT>')
to_csv(struct(s, t, i, b))
to_csv(struct(d, wide, dt, ts))
to_csv(struct(t))
to_csv(st, map('sep', ';', 'quoteAll', 'true', 'nullValue', 'NA'))
to_csv(struct(s, '#'), map('escape', '"'))
to_csv(struct(arr)) -- refused
schema_of_csv('1,12345678901,1.5,true,2024-01-01,2024-01-01 12:00:00,,a1,123456789012345678901,"1,000",10/03/2024')
schema_of_csv('1;x', map('sep', ';'))
schema_of_csv('2024-03') -- refused

from_xml('<p z="3"><a> 1 </a><b/><c></c><d>1</d><d>2</d><e k="v">t</e><f> x &amp; y </f></p>', 'a INT, b STRING, c INT, d ARRAY<INT>, e STRUCT<_k: STRING, _VALUE: STRING>, f STRING, _z INT, y ARRAY<INT>')
from_xml('<p><a><n>' || k || '</n></a><a><n>2.5</n></a><w>10.03.2024</w></p>', 'a ARRAY<STRUCT<n: DOUBLE>>, w DATE', map('dateFormat', 'dd.MM.yyyy'))
from_xml('<p><a/><b>1</b><b>2</b></p>', 'a STRUCT<n: INT>, b INT')
from_xml('<p><a>x</a></p>', 'a INT') -- strict
from_xml('<p>', 'a INT') -- strict
to_xml(struct(arr, st, t, d, ts, k AS _id))
to_xml(named_struct('a', named_struct('_k', '><"&>', '_VALUE', '><&>"]>]]>')), map('rowTag', 'order'))
schema_of_xml('<p x="1"><a k="v">1</a><b>1.5</b><b>2.5</b><c>true</c><d/><e>2024-01-01</e><f><g>x</g></f></p>')
schema_of_xml('<p x="1"><a k="v">1</a></p>', map('excludeAttribute', 'true'))
