"""The IO manager through which a user's own assets load a table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
from dagster import Failure, InputContext
from dagster_deltalake import DeltaLakeIOManager, DeltaLakePyArrowTypeHandler, LocalConfig, S3Config

from dq_assets.pipeline.gates.gate import Blocked
from dq_assets.pipeline.runner import pin_tables
from dq_assets.pipeline.runs import Run
from dq_assets.rules.custom_checks import to_pandas
from dq_assets.spec.columns import ROW_ID
from dq_assets.spec.project import Project
from dq_assets.storage.s3.paths import S3Path


class _GatedHandler(DeltaLakePyArrowTypeHandler):
    """Loads through a scan, since the stock handler's dataset path can crash, and only past open gates."""

    def __init__(self, project: Project) -> None:
        self._project = project

    @property
    def supported_types(self) -> Sequence[type[object]]:
        return [pd.DataFrame, pa.Table]

    def load_input(self, context: InputContext, table_slice: Any, connection: Any) -> Any:
        name = f"{table_slice.schema}.{table_slice.table}"
        try:
            pinned = pin_tables(
                Run.start(self._project), "This asset", [name], sql=", ".join(table_slice.columns or ())
            )
        except Blocked as error:
            raise Failure(str(error), allow_retries=False) from error
        if name not in pinned:
            raise Failure(f"{name} has not been built yet. Materialize it first.")
        counting = pinned[name].rows
        rows = counting.read(table_slice.columns or counting.schema.names)
        rows = rows.sort_by(ROW_ID) if ROW_ID in rows.column_names else rows
        return rows if context.dagster_type.typing_type is pa.Table else to_pandas(rows)

    def handle_output(self, context: Any, table_slice: Any, obj: Any, connection: Any) -> None:
        raise Failure("This IO manager only loads dq-assets tables. Give your own asset another io_manager_key.")


def io_manager(project: Project) -> DeltaLakeIOManager:
    class LakeIOManager(DeltaLakeIOManager):
        """Loads the project's tables as pandas frames or Arrow tables."""

        @staticmethod
        def type_handlers() -> Sequence[Any]:
            return [_GatedHandler(project)]

        @staticmethod
        def default_load_type() -> type:
            return pd.DataFrame

    # The handler connects by itself, so no credential is put where Dagster would show it.
    options = S3Config() if isinstance(project.storage, S3Path) else LocalConfig()
    return LakeIOManager(root_uri=str(project.storage), storage_options=options)
