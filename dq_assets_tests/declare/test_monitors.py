import pytest

MISTAKES = {
    'dq.monitor("silver.tt")': 'is on "silver.tt", which is not a stored table. Did you mean "silver.t"?',
    'dq.monitor("silver.t", path="x")': "silver.t is a table of the project. Remove path=",
    'dq.monitor("silver.t"); dq.monitor("silver.t")': "silver.t already has a dq.monitor",
    'dq.monitor("silver.t", slice="a")': 'has no argument "slice". Did you mean "slices"?',
    'dq.monitor("silver.t", label="a")': "label= of dq.monitor needs prediction=",
    'dq.monitor("silver.t", timestamp="at", granularity="5m")': "should be '1 hour', '1 day'",
    'dq.monitor("silver.t", deadline="9am")': 'should be a minute or more, such as "26h", or five cron fields',
    'dq.monitor("silver.t", deadline="0 99 * * *")': "or five cron fields",
    'dq.monitor("silver.t", baseline="silver.t")': "which is no other table of the project",
    'dq.monitor("silver.t", metrics={"m": "a + 1"})': 'The metric "m" of silver.t must be one SQL aggregate',
    'dq.monitor("silver.t", metrics={"m": "sum(a)) FROM bronze.t --"})': 'The metric "m" of silver.t',
    'dq.monitor("silver.t", metrics={"m": "sum(b)"})': 'The metric "m" of silver.t uses the column "b"',
    'dq.monitor("silver.t", metrics={"m": "max(at)"})': "gives a TIMESTAMP. Make it a number.",
    'dq.monitor("silver.t", timestamp="att")': 'uses the column "att", which the table does not have. Did you mean',
    'dq.monitor("silver.t", timestamp="a")': "timestamp= of the monitor of silver.t is a INT. Name a time",
    'dq.monitor("silver.t", timestamp="email")': 'uses "email", which is sensitive',
    'dq.monitor("silver.t", slices="lower(email)")': 'uses "email", which is sensitive',
}


@pytest.mark.parametrize("code", MISTAKES)
def test_a_mistake_has_its_line_and_a_fix(shop, code):
    shop.silver(schema="a INT, at TIMESTAMP, email STRING", sensitive="email", more=code)
    result = shop.dq("validate")
    assert result.status == 2 and "pipelines/p.py:5: " in result.err and MISTAKES[code] in result.err


@pytest.mark.parametrize("setting", ["schedule: hourly", "exclude: gold.*", "excluded: []"])
def test_a_mistake_in_the_settings(shop, setting):
    shop.silver("monitor")
    assert shop.start().project.monitors["silver.t"].profile
    shop.write("dq.yaml", f"name: shop\nmonitoring:\n  {setting}\n")
    result = shop.dq("validate")
    assert result.status == 2 and result.err.startswith("dq.yaml:3: ")
