import dagster as dg
import pytest

import dq_assets as dq
from dq_assets_tests.projects import files_with

ANN = "email = 'ann@hush.org'"


@pytest.mark.slow
def test_what_is_typed_of_a_sensitive_column_is_used_and_not_stored(shop, instance):
    shop.silver('expect_or_quarantine("known", "email LIKE \'%.com\'")', sensitive="email")
    shop.land("id,email / 1,ann@hush.org / 2,ben@hush.org")
    shop.update()
    definitions = dq.load_definitions(shop.root)

    def launch(job, config):
        return definitions.resolve_job_def(job).execute_in_process(config, instance, raise_on_error=False)

    def repair(where, assignment):
        config = {"table": "silver.t", "where": where, "set": [assignment], "reason": "asked"}
        return {"ops": {"repair": {"config": config}}}

    job = definitions.resolve_job_def("shop_repair")
    instance.create_run_for_job(job, run_config=repair(ANN, "id = 9"), status=dg.DagsterRunStatus.CANCELED)
    for where, assignment in ((f"{ANN} AND", "id = 3"), (ANN, "emial = 'a@hush.com'"), (ANN, "email = 'a@hush.com")):
        assert not launch("shop_repair", repair(where, assignment)).success
    done = launch("shop_repair", repair(ANN, "email = 'ann@hush.com'"))
    stored = instance.get_run_by_id(done.run_id).run_config
    assert stored["ops"]["repair"]["config"] == repair("email = '***'", "email = '***'")["ops"]["repair"]["config"]
    again = launch("shop_repair", repair("id = 2", "email = '***'"))
    assert "Type it again" in again.get_step_failure_events()[0].step_failure_data.error.message
    for where, succeeds in (("email = 'ann@hush.com' AND", False), ("email = 'ann@hush.com'", True)):
        assert launch("shop_replay", {"ops": {"update_silver_t": {"config": {"where": where}}}}).success == succeeds
    assert (shop.rows("silver.t", "email"), shop.held("_repairs")[0]) == (["ann@hush.com"], None)
    assert files_with(shop.root / "dagster_home", "hush") == files_with(shop.lake / "system", "hush") == []
