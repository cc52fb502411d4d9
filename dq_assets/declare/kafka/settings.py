"""The options of a Kafka client, in Java's words or in librdkafka's, as librdkafka's settings.

No message here quotes a value, since any may be a secret.
"""

import re
from collections.abc import Mapping

from dq_assets.declare.declarations import BadArgument
from dq_assets.declare.yaml.variables import Unset, fill
from dq_assets.errors import suggest
from dq_assets.spec.alerts import VARIABLE
from dq_assets.spec.brokers import Brokers

_SAME = (
    *("security.protocol", "sasl.mechanism", "sasl.username", "sasl.password", "client.id", "client.rack", "group.id"),
    *("ssl.ca.location", "ssl.ca.pem", "ssl.certificate.location", "ssl.certificate.pem", "ssl.key.location"),
    *("ssl.key.pem", "ssl.key.password", "ssl.keystore.location", "ssl.keystore.password"),
    *("ssl.endpoint.identification.algorithm", "compression.type", "message.max.bytes"),
)
_RENAMED = {
    "sasl.mechanisms": "sasl.mechanism",
    "ssl.truststore.location": "ssl.ca.location",
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
    "max.request.size": "message.max.bytes",
}
_CHOICES = {
    "security.protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl.mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
    "isolation.level": ("READ_COMMITTED",),
    "ssl.truststore.type": ("PEM",),
    "ssl.keystore.type": ("PEM", "PKCS12"),
}
_JAAS = "sasl.jaas.config"
TUNING = (
    *("request.timeout.ms", "session.timeout.ms", "heartbeat.interval.ms", "default.api.timeout.ms", "retries"),
    *("max.poll.records", "max.poll.interval.ms", "fetch.min.bytes", "fetch.max.bytes", "fetch.max.wait.ms"),
    *("max.partition.fetch.bytes", "metadata.max.age.ms", "connections.max.idle.ms", "client.dns.lookup", "acks"),
    *("batch.size", "linger.ms", "buffer.memory", "enable.idempotence", "delivery.timeout.ms", "max.block.ms"),
)
"""They are accepted, and have no effect."""
_KNOWN = dict.fromkeys((*_SAME, *_RENAMED, *_CHOICES, _JAAS, *TUNING))
_LOGIN = re.compile(r"\s*[\w.]*\b(?:Plain|Scram)LoginModule\s+required\s+(.*?)[\s;]*", re.DOTALL)
_PAIR = re.compile(r"""(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))\s*""")
_AS_PEM = "Export the certificates as PEM, with keytool -list -rfc, and give that file as ssl.ca.location."


def as_written(text: str) -> str:
    """For a value in which `${` stands for itself."""
    return text.replace("${", "$${")


def read_brokers(servers: object, options: object) -> Brokers:
    """Raises for what is wrong whatever the environment has. An option may begin with `kafka.`, as in Spark."""
    servers = ",".join(map(str, servers)) if isinstance(servers, list | tuple) else servers
    if not (isinstance(servers, str) and servers.strip()):
        raise BadArgument("Kafka's brokers are not given.", fix='Write them as "host:9092,other:9092".')
    if not isinstance(options, Mapping):
        raise BadArgument("Kafka's options are no dict.", fix='Write them as {"security.protocol": "SSL"}.')
    given = {str(name).lower().removeprefix("kafka."): str(value) for name, value in options.items()}
    _translated(given)
    return Brokers(servers, given)


def client_settings(brokers: Brokers) -> dict[str, str]:
    """With the environment's values filled in."""
    given = {}
    for name, written in {"bootstrap.servers": brokers.servers, **brokers.options}.items():
        if isinstance(value := fill(written), Unset):
            problem = f"Kafka's {name} takes the variable {value.variable}, which is not in the environment."
            raise BadArgument(problem, fix="Set it.")
        given[name] = str(value)
    return {"bootstrap.servers": given.pop("bootstrap.servers"), **_translated(given, are_filled=True)}


def _translated(options: Mapping[str, str], are_filled: bool = False) -> dict[str, str]:
    settings: dict[str, str] = {}
    for written, value in options.items():
        if written not in _KNOWN:
            hint = _AS_PEM if written.startswith("ssl.truststore") else suggest(written, _KNOWN, "options")
            raise BadArgument(f'The Kafka option "{written}" is not supported.', fix=hint)
        name = _RENAMED.get(written, written)
        if not are_filled and VARIABLE.search(value):
            continue
        if name in _CHOICES and (value := value.strip().upper()) not in _CHOICES[name]:
            fix = _AS_PEM if name == "ssl.truststore.type" else f"Use {' or '.join(_CHOICES[name])}."
            raise BadArgument(f'The Kafka option "{written}" has a value that is not supported.', fix=fix)
        if name.endswith(".location") and value.lower().endswith(".jks"):
            fix = _AS_PEM if name == "ssl.ca.location" else "Convert it to PKCS12, with keytool -importkeystore."
            raise BadArgument(f'The Kafka option "{written}" names a JKS file, which only Java reads.', fix=fix)
        settings |= _login(value) if name == _JAAS else {name: value}
    if settings.get("ssl.keystore.type") == "PEM" and (file := settings.pop("ssl.keystore.location", None)):
        settings |= {"ssl.certificate.location": file, "ssl.key.location": file}
    if settings.get("ssl.endpoint.identification.algorithm") == "":
        settings["ssl.endpoint.identification.algorithm"] = "none"
    return {name: value for name, value in settings.items() if name in _SAME}


def _login(text: str) -> dict[str, str]:
    login = _LOGIN.fullmatch(text)
    pairs = _PAIR.findall(login[1]) if login and not _PAIR.sub("", login[1]) else []
    values = {name: re.sub(r"\\(.)", r"\1", "".join(forms)) for name, *forms in pairs}
    if values.keys() != {"username", "password"}:
        raise BadArgument(
            f'The Kafka option "{_JAAS}" is not a PlainLoginModule or a ScramLoginModule with a user and a password.',
            fix='Write it as: ...PlainLoginModule required username="..." password="...";',
        )
    return {f"sasl.{name}": value for name, value in values.items()}
