-- Matching
s RLIKE '^abc$'
s RLIKE r'^\S+\s$'
s RLIKE r'c\r$'
s RLIKE '^[^,]+$'
s RLIKE r'c$\n'  -- strict on a cluster
s RLIKE r'(c|$)\s'  -- strict on a cluster
s RLIKE r'c$\n|\bx'
s RLIKE '(?i)^ab' || 'C'
s REGEXP r'\bn\b|\be\b|\bstanbul|\b\d'
regexp_like(s, r'\w\B')
regexp(s, '(?iu)^é|k')
s RLIKE r'(?iu)^\w$'
s RLIKE r'\uD83D\uDE00'
s RLIKE r'^(?=.*\d)(?!.*-)'
s RLIKE r'(?<=^|,)c'
s RLIKE r'(?<!a|bc)\p{Ll}$'
s RLIKE r'(\w)\1'
s RLIKE r'(?i)(?<x>a)b\k<x>?c\k<x>'
s RLIKE '^a++a|^(?>ab|a)c'
s RLIKE '(?m)^c$'
s RLIKE r'(?=\p{IsGreek})|(?=\S\s\S)'
s RLIKE 'a{0,1001}c'
s RLIKE t
'a.c' RLIKE s
s RLIKE NULL
i RLIKE '^1'
s RLIKE '(a'  -- refused
s RLIKE '*a'  -- refused
s RLIKE '(?<=a{1,3})b'  -- refused
s RLIKE '[a-z&&[^b]]'  -- refused
-- Extracting
regexp_extract(s, '(a)(b)?', 2)
regexp_extract(s, r'(\w+)$')
regexp_extract(s, r'.\s?$', 0)
regexp_extract(s, r'\b(\S)\S*\b')
regexp_extract(s, '(a*)*', 1)
regexp_extract(s, '(a)(b)(c)', k)
regexp_extract(s, '(?<=a)(.)')
regexp_extract(s, '()()()()()()()()()(.)', 10)
regexp_extract(s, 'a')  -- refused
regexp_extract(s, '(a)', NULL)
regexp_extract_all(s, '(a)|(b)', 2)
regexp_extract_all(s, r'\w+', 0)
regexp_extract_all(s, r'\w+$', 0)
regexp_extract_all(s, r'(\w)$')
regexp_extract_all(s, 'a*', 0)
regexp_extract_all(s, '^.?', 0)
regexp_extract_all(s, '|a', 0)
regexp_count(s, '[ab]')
regexp_count(s, '')
regexp_count(s, r'\b')
regexp_count(s, 'c$')
regexp_substr(s, 'b.')
regexp_substr(s, 'x*')
regexp_instr(s, 'a|c$')
regexp_instr(s, '(b)(c)', k)
regexp_instr(s, t)
-- Replacing
regexp_replace(s, '[^a-z]', '')
regexp_replace(s, r'^\s+|\s+$', '')
regexp_replace(s, r'\s$', '_')  -- strict on a cluster
regexp_replace(s, r'\s$|\bx', '_')
regexp_replace(s, 'c$', '!')
regexp_replace(s, '(.)$', '<$0>')
regexp_replace(s, '(a)(b)', '$2$10')
regexp_replace(s, '(?<x>a)', '$' || r'{x}\$\\')
regexp_replace(s, 'b*', '-')
regexp_replace(s, 'b*', '')
regexp_replace(s, '$', '.')
regexp_replace(s, '(?m)^|$', '>')
regexp_replace(s, r'\b', '|')
regexp_replace(s, '(?<=.).(?=.)', '*')
regexp_replace('1234567', r'(\d)(?=(\d{3})+$)', '$1,')
regexp_replace('abc', '(b)', s)
regexp_replace(s, t, 'x')
regexp_replace(s, '^.|a', 'x', 2)
regexp_replace(s, 'a', 'x', 0)
regexp_replace(s, 'a', NULL)
regexp_replace(s, 'a', '$')  -- refused
regexp_replace(i, 1, 2)
-- Splitting
split(s, ',')
split(s, r'\.')
split(s, '')
split(s, '', k)
split(s, ',', 2)
split(s, ',', 1)
split(s, r'\s+')
split(s, '[, ]', 3)
split(s, 'b*')
split(s, '^a')
split(s, 'c$')
split(s, '(?=b)')
split(s, r'\b')
split(s, t, k)
split(s, '.')
split(s, '|')
