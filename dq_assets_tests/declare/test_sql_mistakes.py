"""Each mistake in a SQL file names its line and a fix, in SQL. In a case, `^` marks the line."""

import re

import pytest

from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.pipeline.validation.project import validate

BRONZE = "CREATE STREAMING TABLE bronze.t AS SELECT * FROM STREAM read_files('landing');\n"
TABLE, VIEW, AS = "CREATE STREAMING TABLE t\n", "CREATE MATERIALIZED VIEW t\n", "\nAS SELECT * FROM bronze.t"
FLOW = f"{TABLE};\nAUTO CDC INTO t FROM STREAM(bronze.t) KEYS (id)\n"
READ = f"{TABLE}AS SELECT * FROM STREAM read_files('in',\n"
WHILE_LOADING = [
    ("^SELECT 1", "move the file to a subfolder"),
    ("^CRATE STREAMING TABLE t", 'found "CRATE"'),
    ("^CREATE TABLE t AS SELECT 1", "CREATE MATERIALIZED VIEW"),
    ("^ALTER TABLE t ADD CONSTRAINT c CHECK (true)", "CREATE statement"),
    ("^CREATE FLOW f AS INSERT INTO bronze.t BY NAME SELECT 1", "reads no table"),
    ("^SET TIME ZONE 'UTC'", "dq.yaml"),
    ("^CREATE STREAMING TABLE t;", "has no query"),
    ("^CREATE VIEW `a-b` AS SELECT 1", "cannot name a table"),
    (f"^CREATE STREAMING TABLE bronze.t {AS}", "already declared at pipelines/p.sql:1"),
    (f"{TABLE}{AS}\n^CREATE OR REFRESH STREAMING TABLE u {AS}", "semicolon"),
    (f"{TABLE}COMMENT\n-- it's\n^'open {AS}", "never closed"),
    (f"{TABLE}^(id INT {AS}", "never closed"),
    (f"{TABLE}^COMMENT 'caf\udce9' {AS}", "not UTF-8"),
    (f"{TABLE}^WITH ROW FILTER f ON (id) {AS}", "Filter in the query"),
    (f"{TABLE}AS SELECT id,\n^current_user() FROM bronze.t", "configuration: {current_user: ...}"),
    (f"{VIEW}AS SELECT\n^_metadata.file_name FROM json.`/a` JOIN json.`/b`", "Give each read an alias"),
    (f"{TABLE}^PARTITIONED BY (year(day)) {AS}", "only columns' names"),
    (f"{TABLE}(id INT,\n^n STRING MASK f) {AS}", "'dq.sensitive'"),
    (f"{TABLE}(id INT,\n^n INT GENERATED ALWAYS AS IDENTITY) {AS}", "_row_id"),
    (
        f"{TABLE}(id INT, n INT GENERATED ALWAYS AS (id));\nAUTO CDC INTO t FROM STREAM(bronze.t) KEYS (id)\n"
        "SEQUENCE BY id ^IGNORE NULL UPDATES",
        "has a generated column",
    ),
    (f"{TABLE}(id INT,\n^n INT DEFAULT 0) {AS}", "coalesce"),
    (f"{TABLE}(id INT,\n^n INTEGR) {AS}", 'has "INTEGR" for a type'),
    (f"{TABLE}(^id INT\nn INT) {AS}", "comma missing"),
    (f"{TABLE}(id INT,\n^ID INT) {AS}", "twice"),
    (f"{TABLE}(^EXPECT (id > 0)) {AS}", "CONSTRAINT name EXPECT"),
    (f"{TABLE}(^CONSTRAINT c EXPECT ()) {AS}", "Expected a condition"),
    (f"{TABLE}(^CONSTRAINT c EXPECT (id > 0) OR (true)) {AS}", "brackets around all"),
    (f"{TABLE}(CONSTRAINT c EXPECT (id > 0)\n^ON VIOLATION DROP) {AS}", "DROP ROW, FAIL UPDATE or QUARANTINE ROW"),
    (f"{TABLE}(CONSTRAINT c EXPECT (\nid > 0 AND\n^id >)) {AS}", "dq-assets cannot read"),
    (f"{TABLE}(^CONSTRAINT c EXPECT (count(*) = 1)) {AS}", "a materialized view with EXPECT"),
    (f"{TABLE}(^CONSTRAINT c CHECK (id > 0) ON VIOLATION DROP ROW) {AS}", "write EXPECT"),
    (f"{TABLE}(CONSTRAINT c EXPECT (true),\n^CONSTRAINT c EXPECT (true)) {AS}", "Rename one"),
    (f"{TABLE}(PRIMARY KEY (id),\n^PRIMARY KEY (n)) {AS}", "Make it UNIQUE"),
    (f"{TABLE}(^FOREIGN KEY (id) REFERENCES bronze.t) {AS}", "no PRIMARY KEY"),
    (f"{TABLE}(^FOREIGN KEY (id) REFERENCES bronze.tt (id)) {AS}", 'Did you mean "bronze.t"?'),
    (f"{TABLE}(^FOREIGN KEY (id) REFERENCES bronze.t (id) ON DELETE CASCADE) {AS}", "never changes this table"),
    (f"CREATE VIEW t (\n^id INT) {AS}", "Name and cast them there"),
    (f"{TABLE}TBLPROPERTIES (a = 1,\n^'dq.maxrate' = 1) {AS}", 'Did you mean "dq.max_rate"?'),
    (f"{TABLE}TBLPROPERTIES (a = 1,\n^'dq.max_rate' = '5%') {AS}", "'dq.max_rate' should be a valid number"),
    (f"{TABLE}TBLPROPERTIES (a = 1,\n^a = 2) {AS}", "twice"),
    (f"{TABLE}^TBLPROPERTIES ('dq.delimiter' = ';') {AS}", "reads none"),
    (f"^{TABLE}TBLPROPERTIES ('dq.sequence_by' = 'id') {AS}", "has 'dq.sequence_by' but no 'dq.keys'"),
    (f"{VIEW}^TBLPROPERTIES ('dq.keys' = 'id') {AS}", "is for a streaming table"),
    (f"{VIEW}^AS SELECT * FROM STREAM(bronze.t)", "use a STREAMING TABLE"),
    (f"{TABLE}^AS SELECT count(*) AS n FROM bronze.t", "Make it a MATERIALIZED VIEW"),
    (f"{TABLE}AS SELECT *\n^FROM LIVE.nope", 'reads "main.nope"'),
    (f"{TABLE}AS SELECT *\n^FROM ${{source}}.t", "SET source ="),
    ("CREATE LIVE TABLE dev.a.t AS SELECT *\n^FROM prod.a.t", "prod.a.t and dev.a.t, at pipelines/p.sql:2"),
    (f"{FLOW}SEQUENCE BY n STORED AS SCD TYPE\n^3", "Expected 1 or 2"),
    (f"{FLOW}^IGNORE NULL UPDATES ON a SEQUENCE BY n", "all the columns or to none"),
    (f"{FLOW}^SEQUENCE BY STRUCT(a, 'b')", "names no column"),
    (f"{FLOW}^SEQUENCE BY a +", "SEQUENCE BY of main.t has SQL that"),
    (f"{VIEW}AS SELECT * FROM\n^table_changes('bronze.t', 5)", "only some of a table's versions"),
    (
        f"^{TABLE}; AUTO CDC INTO t FROM bronze.t KEYS (id) SEQUENCE BY n TRACK HISTORY ON a",
        "Add STORED AS SCD TYPE 2",
    ),
    (f"{FLOW}APPLY AS DELETE WHEN\n^op = SEQUENCE BY n", "APPLY AS DELETE WHEN of main.t has SQL that"),
    (f"{TABLE};\n^AUTO CDC INTO t FROM bronze.t KEYS (id)", "no SEQUENCE BY"),
    ("^AUTO CDC INTO t FROM bronze.t KEYS (id) SEQUENCE BY n", "Add: CREATE STREAMING TABLE main.t;"),
    (f"{FLOW}SEQUENCE BY n;\n^AUTO CDC INTO t FROM bronze.t KEYS (id) SEQUENCE BY n", "another name"),
    (f"{READ}^format => 'orc')", "Use csv, json"),
    (f"{READ}^heder => true)", 'Did you mean "header"?'),
    (f"{READ}^format => 'binaryFile')", "list of their paths"),
    (f"{READ}^includeExistingFiles => false)", "Move the others away"),
    (f"{READ}^lineSep => '|')", "Lines end in"),
    (f"{READ}^schemaHints => 'id')", 'must give "id" one type'),
    (f"{READ}format => 'csv',\n^readChangeFeed => true)", "is for a Delta table"),
    (f"{READ}^escape => '#')", "escape of read_files should be"),
    (f"{READ}^sep => '||')", "sep of read_files should be one ASCII character"),
    (f"{READ}^schema => 'id INTEGR')", "INTEGR"),
    (f"{READ}sep => ',')\n^TBLPROPERTIES ('a' = 'b')", "dq-assets cannot read"),
    (f"{TABLE}AS SELECT * FROM STREAM read_files(\n^'gs://bucket/in')", 'paths: {"gs://bucket": landing/bucket}'),
    (f"{TABLE}AS SELECT *,\n^_metadata.row_index FROM STREAM read_files('in')", "_metadata.file_path"),
]
WITH_COLUMNS = [
    (f"{TABLE}AS SELECT * FROM STREAM read_files(\n'landing'\n)\n^WHERE amout > 0", 'Did you mean "amount"?'),
    (f"{TABLE}{AS}\n^CONSTRAINT c EXPECT (amout > 0)", 'Did you mean "amount"?'),
]


def declare(shop, sql):
    """Gives how the message is to start."""
    shop.write("pipelines/p.sql", (BRONZE + sql.replace("^", "")).encode(errors="surrogateescape"))
    line = sql[: sql.index("^")].count("\n") + 2
    return f"pipelines/p.sql:{line}: "


@pytest.mark.parametrize(("sql", "words"), WHILE_LOADING, ids=[words for _, words in WHILE_LOADING])
def test_a_mistake_is_refused_at_its_line(shop, sql, words):
    start = declare(shop, sql)
    with pytest.raises(ProjectError) as raised:
        load_project(shop.root)
    message = str(raised.value)
    assert message.startswith(start) and words in message, message
    assert not re.search(r"@dq|[^'\"]dq\.(?!yaml)|\w=[ .]", message)


@pytest.mark.parametrize(("sql", "words"), WITH_COLUMNS)
def test_a_mistake_that_only_the_files_show_has_its_line_too(shop, sql, words):
    start = declare(shop, sql)
    shop.land("id,amount / 1,2")
    [message] = validate(shop.start()).errors
    assert message.startswith(start) and words in message, message


def test_a_script_that_is_cut_short_or_lacks_any_word_loads_or_is_refused_with_a_line(shop):
    script = (
        "SET a = 1 ; USE SCHEMA s ; CREATE STREAMING TABLE t ( id INT NOT NULL COMMENT 'c' REFERENCES t ( id ) , "
        "CONSTRAINT c EXPECT ( id > ${a} ) ON VIOLATION DROP ROW ) TBLPROPERTIES ( a = 1 ) CLUSTER BY ( id ) ; "
        "CREATE VIEW v AS SELECT _metadata.file_name FROM cloud_files ( 'in' , 'csv' , map ( 'sep' , ',' ) ) ; "
        "CREATE FLOW f AS AUTO CDC INTO t FROM v KEYS ( id ) APPLY AS DELETE WHEN x SEQUENCE BY n COLUMNS a , b"
    )
    whole, refused = script.split(), 0
    for at in range(len(whole)):
        for words in (whole[:at], whole[:at] + whole[at + 1 :]):
            shop.write("pipelines/p.sql", BRONZE + " ".join(words))
            try:
                load_project(shop.root)
            except ProjectError as error:
                assert str(error).startswith("pipelines/p.sql:2: ")
                refused += 1
    assert refused > len(whole)
