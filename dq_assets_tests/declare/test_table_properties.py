import pytest

from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError

NOT_SET = {
    "delta.appendOnly": "true",
    "delta.columnMapping.mode": "name",
    "delta.setTransactionRetentionDuration": "interval 1 day",
    "DELTA.ENABLEDELETIONVECTORS": "true",
    "delta.enableInCommitTimestamps": "true",
    "delta.checkpointPolicy": "v2",
    "delta.checkpoint.writeStatsAsJson": "false",
    "delta.feature.rowTracking": "supported",
    "delta.minReaderVersion": "3",
    "delta.ofNextYear": "true",
    "pipelines.reset.allowed": "false",
}


@pytest.fixture(params=["ingest", "table", "materialized_view", "sql"])
def declare(request, shop):
    """Declares silver.t with these properties, and gives the project."""

    def declare(properties):
        given = f"table_properties={properties!r}"
        if request.param == "sql":
            pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
            shop.ingest()
            shop.write("pipelines/q.sql", f"CREATE MATERIALIZED VIEW silver.t TBLPROPERTIES ({pairs}) AS FROM bronze.t")
        elif request.param == "ingest":
            shop.declare(f"dq.ingest('silver.t', 'landing', {given})", "import dq_assets as dq\n")
        else:
            shop.declare(f"@dq.{request.param}(name='silver.t', {given})\ndef t(): return 'SELECT * FROM bronze.t'")
        return load_project(shop.root)

    return declare


def test_what_would_harm_the_table_gets_a_warning_and_is_not_set(declare):
    project = declare({**NOT_SET, "team": "A", "delta.enablechangedatafeed": "True"})
    assert project.tables["silver.t"].table_properties == {"team": "A", "delta.enableChangeDataFeed": "true"}
    for warning, key in zip(project.warnings, NOT_SET, strict=True):
        assert warning.startswith("pipelines/") and f"'{key}' has no effect here, and is not set" in warning


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({"delta.constraints.c": "n > 0"}, "'delta.constraints.c' cannot be set here"),
        ({"team": "A", "Team": "B"}, "'Team' is given twice"),
        ({"delta.enableChangeDataFeed": "yes"}, "is 'yes'. Give 'true' or 'false'"),
        ({"delta.checkpointInterval": "0"}, "is '0'. Give a whole number above 0"),
    ],
)
def test_a_mistake_is_refused(declare, properties, message):
    with pytest.raises(ProjectError, match=message):
        declare(properties)


def test_a_table_with_all_of_them_is_written_and_written_again(shop):
    shop.silver(keys="id", table_properties=NOT_SET)
    for lines in ("id,v / 1,a", "id,v / 1,b"):
        shop.land(lines)
        shop.update()
    assert shop.rows("silver.t", "id v") == [("1", "b")]
    assert shop.delta("silver.t").protocol().min_reader_version == 1


def test_an_unknown_option_among_the_properties_is_refused(declare):
    with pytest.raises(ProjectError, match=r"The property 'dq\.max_rat'"):
        declare({"dq.max_rat": "0.1"})
