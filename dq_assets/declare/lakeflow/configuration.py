"""The settings of Spark among a pipeline's `configuration:`."""

from dq_assets.declare.yaml.config import Config
from dq_assets.declare.yaml.document import Document
from dq_assets.errors import ProjectError
from dq_assets.sql.dataframes.settings import Settings


def verify_configuration(config: Config, document: Document) -> None:
    """Raises for one under which Spark would give a query another meaning than it has here."""
    settings = Settings({}, config.timezone)
    own = {("pipelines", name): one.configuration for name, one in config.pipelines.items()}
    for path, given in [((), config.configuration), *own.items()]:
        for key, value in given.items():
            try:
                settings.set(key, value)
            except ProjectError as error:
                raise ProjectError(error.message, document.at(*path, "configuration", key), fix=error.fix) from None
