"""The forms from which queries are generated, by the kind of their result. `{kind}` stands for another expression.

A `double` is a small binary fraction, so that its sums are exact in any order. What is `final` may be inexact, or of a
type that no form takes, and is only ever a column of the result.
"""


def _forms(**kinds: str) -> dict[str, list[str]]:
    return {kind: [form.strip() for form in forms.split(";")] for kind, forms in kinds.items()}


CONSTANTS = _forms(
    int="1; 2; 3; 7; 10; 100; -1; 0",
    decimal="0.15; 1.5; 2.50; 19.99; 100.00; 0.075; -0.5; 1.0825",
    double="0.5D; 2D; 1.25D; 1e1",
    text="'paid'; 'US'; 'n/a'; 'card'; 'toys'; 'e'",
    date="DATE '2024-03-10'; DATE '2024-02-29'; DATE '2024-10-06'; DATE '2023-12-31'",
    time="TIMESTAMP '2024-03-10 02:30:00'; TIMESTAMP '2024-11-03 01:30:00'; TIMESTAMP '2024-04-07 02:30:00'",
    test="true; false",
    small="1; 2; 3",
    places="0; 1; 2; 2; 2; 3; 4; -1",
    sign="=; <>; <>; <; <=; >; >=; >; <; >=; <=",
    sized="DECIMAL(18,2); DECIMAL(20,4); DECIMAL(38,10); DECIMAL(38,18); DECIMAL(30,0); DECIMAL(28,6); DECIMAL(38,2)",
    span="1 DAY; 24 HOURS; 2 HOURS; 90 MINUTES; 1 MONTH; 7 DAYS; 1 YEAR; '1 12' DAY TO HOUR; 30 SECONDS",
    unit="'YEAR'; 'QUARTER'; 'MONTH'; 'WEEK'; 'DAY'; 'DAY'; 'HOUR'; 'MINUTE'",
    zone="'Europe/Berlin'; 'America/New_York'; 'Asia/Kolkata'; 'UTC'",
    pattern="'yyyy-MM'; 'yyyy-MM-dd HH:mm'; 'dd/MM/yyyy'; 'EEE'; 'MMM d, yyyy'; 'HH:mm:ss'; 'yyyyMMdd'; 'h a'",
)
SCALARS = _forms(
    int="""{int} + {int}; {int} - {int}; {int} * {small}; {int} % 3; {int} DIV 2; abs({int}); coalesce({int}, 0);
        nullif({int}, {small}); CASE WHEN {test} THEN {int} ELSE {int} END; if({test}, 1, 0); greatest({int}, {int});
        length({text}); year({date}); month({time}); dayofweek({date}); hour({time}); day({time}); quarter({date});
        weekofyear({date}); datediff({date}, {date}); datediff({time}, {date}); CAST({decimal} AS BIGINT);
        timestampdiff(HOUR, {time}, {time}); unix_timestamp({time}); CAST({test} AS INT); pmod({int}, 4);
        instr({text}, 'a'); extract(MINUTE FROM {time}); floor({double}); CAST({double} AS INT); dayofyear({time})""",
    decimal="""{decimal} + {decimal}; {decimal} - {decimal}; {decimal} * {decimal}; {decimal} * {int}; {decimal} / 3;
        {decimal} / nullif({decimal}, 0); {decimal} / nullif({int}, 0); try_divide({decimal}, {decimal}); -({decimal});
        {decimal} * 15 / 100; {decimal} * (1 - {decimal}); round({decimal}, {places}); round({decimal} / 2, 2);
        round({decimal} * {decimal}, {places}); bround({decimal}, {places}); CAST({decimal} AS {sized});
        try_cast({decimal} AS DECIMAL(5,1)); CAST({int} AS {sized}); coalesce({decimal}, 0); abs({decimal});
        coalesce({decimal}, {decimal}); CASE WHEN {test} THEN {decimal} ELSE {decimal} END; {decimal} % 7;
        CASE WHEN {test} THEN {decimal} END; least({decimal}, {decimal}); floor({decimal}); ceil({decimal});
        {int} * 1.0 / 7; CAST({double} AS DECIMAL(20,2)); 100.0 * {int} / nullif({int}, 0); {decimal} + {int}""",
    double="""{double} + {double}; {double} * {small}; {int} / 4; coalesce({double}, 0); round({double});
        abs({double} - {double}); if({test}, {double}, {int}); CAST({int} AS DOUBLE)""",
    text="""upper({text}); lower({text}); trim({text}); initcap({text}); substring({text}, 1, {small}); left({text}, 2);
        concat({text}, '-', {text}); concat_ws('/', {text}, {int}); {text} || ':' || {int}; coalesce({text}, 'none');
        nullif({text}, ''); replace({text}, 'a', 'A'); lpad({int}, 5, '0'); CAST({decimal} AS STRING);
        CAST({time} AS STRING); CAST({date} AS STRING); date_format({time}, {pattern}); date_format({date}, {pattern});
        CASE WHEN {test} THEN 'high' WHEN {test} THEN 'low' ELSE {text} END; regexp_replace({text}, '[aeiou]', '');
        regexp_extract({text}, '([a-z]+)', 1); split_part({text}, ' ', 1); split({text}, ' ')[0];
        CASE {int} WHEN 1 THEN 'one' WHEN 2 THEN 'two' END; format_number({decimal}, 2)""",
    date="""to_date({time}); CAST({time} AS DATE); date_add({date}, {small}); date_sub({date}, 30); last_day({date});
        add_months({date}, {small}); trunc({date}, 'MM'); coalesce({date}, {date}); greatest({date}, {date});
        next_day({date}, 'MON'); {date} + {small}; {date} - INTERVAL 1 MONTH; trunc({date}, 'WEEK')""",
    time="""{time} + INTERVAL {span}; {time} - INTERVAL {span}; date_trunc({unit}, {time}); date_trunc({unit}, {time});
        CAST({date} AS TIMESTAMP); from_utc_timestamp({time}, {zone}); to_utc_timestamp({time}, {zone});
        coalesce({time}, {date}); timestampadd(HOUR, {small}, {time}); timestampadd(DAY, {small}, {time});
        least({time}, {time}); to_timestamp(date_format({time}, 'yyyy-MM-dd HH:mm'), 'yyyy-MM-dd HH:mm')""",
    test="""{int} {sign} {int}; {int} {sign} {small}; {decimal} {sign} {decimal}; {decimal} > 50;
        {decimal} {sign} {int}; {double} {sign} {double}; {text} {sign} {text}; {date} {sign} {date};
        {time} {sign} {time}; {time} >= {date}; {time} < '2024-06-01'; {text} IS NOT NULL; {decimal} IS NULL;
        {int} IN (1, 2, 5); {int} NOT IN (0, 3);
        {text} IN ('paid', 'US', 'card', NULL); {text} LIKE '%a%'; {text} RLIKE '^[a-m]'; {int} <=> {int};
        {decimal} BETWEEN 1 AND 500; {date} BETWEEN '2024-03-01' AND '2024-10-31'; {test} AND {test}; {test} OR {test};
        NOT {test}; coalesce({test}, false); {text} IS DISTINCT FROM {text}; {test} IS NOT TRUE""",
    final="""{int} / nullif({int}, 0); {decimal} * {double}; sqrt(abs({decimal})); CAST({decimal} AS DOUBLE);
        months_between({date}, {date}); months_between({time}, {time}); ln({double}); power({double}, 2);
        round({double}, 1);
        {time} - {time}; named_struct('a', {int}, 'b', {decimal}); array({decimal}, {decimal}); {date} - {date}""",
)
TOTALS = _forms(
    int="""count(*); count(*); count({text}); count({decimal}); sum({int}); sum({int}); min({int}); max({int});
        count_if({test}); sum(CASE WHEN {test} THEN 1 ELSE 0 END)""",
    decimal="sum({decimal}); sum({decimal}); avg({decimal}); avg({decimal}); min({decimal}); max({decimal})",
    double="sum({double}); max({double})",
    text="min({text}); max({text})",
    date="min({date}); max({date})",
    time="min({time}); max({time})",
    test="bool_and({test}); bool_or({test}); every({test})",
    final="avg({int}); avg({double}); stddev({decimal}); var_pop({int}); stddev_pop({double}); variance({double})",
)
"""Aggregates that may also be taken over a window."""
AGGREGATES = _forms(
    int="""count(DISTINCT {int}); count(DISTINCT {text}, {int}); sum(DISTINCT {int}); count(*) FILTER (WHERE {test});
        size(collect_set({text})); max_by({int}, {row}); percentile_approx({int}, 0.5)""",
    decimal="""sum({decimal}) FILTER (WHERE {test}); avg(DISTINCT {decimal}); try_sum({decimal});
        min_by({decimal}, {row}); round(avg({decimal}), {places}); sum({decimal}) / count(*);
        percentile_approx({decimal}, 0.9)""",
    double="median({double}); min({double})",
    text="""max_by({text}, {row}); array_join(sort_array(collect_set({text})), ',');
        concat_ws('|', array_sort(collect_list({text}))); listagg({text}, ',') WITHIN GROUP (ORDER BY {row})""",
    date="min_by({date}, {row})",
    time="max_by({time}, {row}); max({time}) FILTER (WHERE {test})",
    test="any({test})",
    final="""median({decimal}); median({int}); percentile({decimal}, 0.25); sort_array(collect_list({decimal}));
        percentile_cont(0.75) WITHIN GROUP (ORDER BY {int}); round(covar_pop({double}, {double}), 7)""",
)
"""`{row}` is a number that no two rows share."""
RANKS = _forms(int="rank(); dense_rank()", final="percent_rank(); cume_dist()")
"""Rows that tie get the same answer."""
BY_POSITION = """lag({same}); lead({same}); lag({same}, 2); lead({same}, 1, {constant}); first_value({same});
    last({same}, true); first({same}) IGNORE NULLS; nth_value({same}, 2); last_value({same})"""
POSITIONS = _forms(
    **dict.fromkeys(("decimal", "double", "text", "date", "time", "test"), BY_POSITION),
    int=f"row_number(); row_number(); ntile(3); {BY_POSITION}",
)
"""These need a total order. `{same}` and `{constant}` are of the kind of the result."""
FRAMES = [
    "ROWS BETWEEN 2 PRECEDING AND CURRENT ROW",
    "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW",
    "ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    "ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    "ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING",
]
DISTANCES = _forms(int="2; 10", decimal="100", date="7; 30", time="INTERVAL 1 DAY; INTERVAL 2 HOURS")
"""For a RANGE frame."""
