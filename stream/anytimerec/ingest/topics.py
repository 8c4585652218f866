"""Reach the cluster, and create the topics that are missing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaConnectionError, KafkaError, TopicAlreadyExistsError, for_code

from anytimerec.ingest.settings import DEAD_LETTERS, KafkaSettings
from anytimerec.store.errors import UnavailableError

MAX_DEAD_LETTER_BYTES = 64 * 2**20  # well over our own limit, since breaking that is one way to become a dead letter


@asynccontextmanager
async def started(client: Any, settings: KafkaSettings) -> AsyncIterator[Any]:
    """Run an aiokafka client, and turn its failures into errors that are fit to show."""
    try:
        await client.start()
        yield client
    except KafkaConnectionError:
        # A broker that refuses a handshake just hangs up, so the causes cannot be told apart.
        raise UnavailableError(f"cannot reach Kafka at {settings.address}: check the address, TLS and SASL") from None
    except KafkaError as error:
        raise UnavailableError(f"Kafka at {settings.address} failed: {error}") from error
    finally:
        await (client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop())


async def create_missing(settings: KafkaSettings) -> None:
    async with started(AIOKafkaAdminClient(**settings.client_options()), settings) as admin:
        existing = set(await admin.list_topics())
        replicas = min(len((await admin.describe_cluster())["brokers"]), 3)
        roomy = {"max.message.bytes": str(MAX_DEAD_LETTER_BYTES)}
        wanted = [NewTopic(topic.name, settings.partitions, replicas) for topic in settings.topics]
        wanted += [NewTopic(topic.name + DEAD_LETTERS, 1, replicas, topic_configs=roomy) for topic in settings.topics]
        if missing := [topic for topic in wanted if topic.name not in existing]:
            for name, code, message in (await admin.create_topics(missing)).topic_errors:
                if code and for_code(code) is not TopicAlreadyExistsError:
                    raise UnavailableError(f"the topic {name} is missing, and Kafka refuses to create it: {message}")


async def partitions(settings: KafkaSettings, names: set[str]) -> list[TopicPartition]:
    """List the partitions of those topics that exist. Asking for the others by name could create them."""
    async with started(AIOKafkaAdminClient(**settings.client_options()), settings) as admin:
        topics = [topic for topic in await admin.describe_topics() if topic["topic"] in names]
    return [TopicPartition(topic["topic"], one["partition"]) for topic in topics for one in topic["partitions"]]
