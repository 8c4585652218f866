"""Where Kafka is, how to sign in, and what each topic holds."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from anytimerec.events.limits import InvalidInputError

DEAD_LETTERS = ".dead-letters"

# Kafka allows 249 characters, and the name of the dead-letter topic must fit too.
_TopicName = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9._-]+\Z", max_length=249 - len(DEAD_LETTERS))]
_FIELDS = {
    "events": ("tenant", "type", "user_id", "order_id", "timestamp", "item_id", "quantity", "items"),
    "catalogue": ("tenant", "item_id", "title", "categories", "price", "available", "group_id", "items"),
}


class Topic(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One `[[topics]]` table. Paths, such as `customer.id`, say where the shop's JSON keeps each of our fields."""

    name: _TopicName
    tenant: str | None = None  # None lets each record name its tenant
    holds: Literal["events", "catalogue"] = "events"
    fields: dict[str, str] = {}
    item_fields: dict[str, str] = {}  # paths inside each entry of `items`
    types: dict[str, Literal["purchase", "return", "erase_user", "ignore"]] = {}  # by the shop's own word

    def __post_init__(self) -> None:
        known = _FIELDS[self.holds]
        if unknown := (self.fields | self.item_fields).keys() - known:
            raise ValueError(f"there is no field {min(unknown)!r} to map; the fields are {', '.join(known)}")
        if self.name.endswith(DEAD_LETTERS):
            raise ValueError("dead letters are read with `anytimerec dead-letters replay`")


def read_topics(tables: object) -> tuple[Topic, ...]:
    try:
        topics = msgspec.convert(tables, tuple[Topic, ...])
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"invalid topics: {error}") from None
    if len({topic.name for topic in topics}) < len(topics):
        raise InvalidInputError("invalid topics: a topic is listed twice")
    return topics


@dataclass(frozen=True)
class KafkaSettings:
    address: str  # HOST:PORT, or several with commas between them
    topics: tuple[Topic, ...] = (Topic("purchases"),)
    group: str = "anytimerec"
    partitions: int = 6  # of a topic that has to be created
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    sasl_mechanism: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for server in self.address.split(","):
            host, _, port = server.strip().rpartition(":")
            if not (host and port.isdecimal() and 0 < int(port) < 65536) or "/" in host or "@" in host:
                raise InvalidInputError("the Kafka address must be HOST:PORT, or several with commas between them")
        sasl = self.sasl_mechanism, self.username, self.password
        if any(sasl) and not all(sasl):
            raise InvalidInputError("SASL for Kafka needs a mechanism, a username and a password")
        if self.key_file and not self.cert_file:
            raise InvalidInputError("a key file for Kafka needs its certificate file")
        self._tls_context()

    def client_options(self) -> dict[str, Any]:
        """Give the arguments that every aiokafka client takes."""
        context = self._tls_context()
        return {
            "bootstrap_servers": [server.strip() for server in self.address.split(",")],
            "client_id": "anytimerec",
            "security_protocol": ("SASL_" if self.sasl_mechanism else "") + ("SSL" if context else "PLAINTEXT"),
            "ssl_context": context,
            "sasl_mechanism": self.sasl_mechanism or "PLAIN",
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }

    def _tls_context(self) -> ssl.SSLContext | None:
        if not (self.tls or self.ca_file or self.cert_file):
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file)
        except OSError as error:
            raise InvalidInputError(f"the TLS files for Kafka cannot be used: {error}") from None
        return context
