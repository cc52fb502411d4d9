"""The permissions that docs/operations/scale.md gives each role, as policies that the server enforces."""

import json
import re

import pytest

from dq_assets.storage.s3.paths import S3Path
from dq_assets_tests.folders import write_file
from dq_assets_tests.pipeline.cases import CASES
from dq_assets_tests.projects import REPOSITORY
from dq_assets_tests.services.s3_server import BUCKET
from dq_assets_tests.services.storages import new_address

SILVER = """
    @dq.table(name="silver.t", schema="n INT")
    @dq.expect_or_quarantine("positive", "n > 0")
    def t(): return "SELECT * FROM bronze.t"
"""


def documented(role, folder):
    lines = (REPOSITORY / "docs/operations/scale.md").read_text().splitlines()
    at = next(at for at, line in enumerate(lines) if line.startswith(f"| {role}"))
    listing, others = (re.findall(r"`(s3:\w+)`", line) for line in lines[at : at + 2])
    within = {"StringLike": {"s3:prefix": [f"{folder.key}/*"]}}
    return [
        {"Effect": "Allow", "Action": listing, "Resource": [f"arn:aws:s3:::{BUCKET}"], "Condition": within},
        {"Effect": "Allow", "Action": others, "Resource": [f"arn:aws:s3:::{BUCKET}/{folder.key}/*"]},
    ]


@pytest.fixture
def become(s3, monkeypatch):
    def become(*statements):
        policy = json.dumps({"Version": "2012-10-17", "Statement": statements})
        role = {"RoleArn": "arn:minio:iam:::role/any", "RoleSessionName": "test", "Policy": policy}
        keys = s3.client("sts").assume_role(**role)["Credentials"]
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys["AccessKeyId"])
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys["SecretAccessKey"])
        monkeypatch.setenv("AWS_SESSION_TOKEN", keys["SessionToken"])

    return become


@pytest.mark.parametrize("pattern", ["", "/*.csv"])
def test_a_writer_needs_no_more_than_its_lake_and_its_landing_folder(s3, s3_shop, instance, become, pattern):
    landing = S3Path.parse(new_address("landing"))
    s3_shop.declare(SILVER, f"import dq_assets as dq\ndq.ingest('bronze.t', '{landing}{pattern}')\n")
    become(*documented("Writer", s3_shop.lake), *documented("Landing", landing))
    assert (s3_shop.dq("maintain").status, s3_shop.update()["bronze.t"].status) == (0, "unchanged")
    s3.client().put_object(Bucket=BUCKET, Key=f"{landing.key}/a.csv", Body=b"n\n1\n2\n-1\n")
    for command in ("run", "forget silver.t --where n=2 --reason Asked", "maintain", "audit"):
        assert s3_shop.dq(*command.split()).status == 0, command
    assert (s3_shop.rows("silver.t", "n"), s3_shop.held("n")) == ([1], [-1])


def test_a_viewer_can_query_even_beside_an_unfinished_batch(s3_shop, become):
    CASES["append"].prepare(s3_shop)
    write_file(s3_shop.lake / "_dq/staging/silver.t/1/sealed.tar", "begun")
    become(*documented("Viewer", s3_shop.lake))
    assert s3_shop.dq("sql", "SELECT n FROM silver.t ORDER BY n", "--json").json == [{"n": 1}, {"n": 2}]
    refused = s3_shop.dq("status")
    assert refused.status == 3 and "what their policy allows" in refused.err
