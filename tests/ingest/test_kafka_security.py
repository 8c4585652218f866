import asyncio
from dataclasses import replace

import pytest

from anytimerec.ingest.topics import create_missing
from anytimerec.store.errors import UnavailableError
from tests.ingest.running import Ingest, counted, settings_for
from tests.kafka_broker import PASSWORD, USERNAME
from tests.service import eventually
from tests.shop import buy


def secure(kafka, mechanism):
    sasl = {"sasl_mechanism": mechanism, "username": USERNAME, "password": PASSWORD}
    return settings_for(kafka.secure_address, kafka.create_topic(), ca_file=kafka.ca_file, **sasl)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_records_and_dead_letters_travel_over_tls_with_sasl(kafka, store, mechanism):
    settings = secure(kafka, mechanism)
    kafka.publish(topic := settings.topics[0].name, [b"bad", buy("ann", "A")])
    with Ingest(store, settings) as ingest:
        eventually(lambda: counted(store.database) == 1)
    assert len(kafka.records(f"{topic}.dead-letters")) == 1
    assert PASSWORD not in ingest.log + repr(settings)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_ends_the_process_and_is_not_shown(kafka, store, mechanism):
    ingest = Ingest(store, replace(secure(kafka, mechanism), password="wrong-horse"))
    assert (ingest.exit_code(), ingest.pulses) == (1, 0)
    assert "Authentication failed" in ingest.log
    assert "wrong-horse" not in ingest.log


def test_a_broker_with_an_unknown_certificate_or_another_name_is_refused(kafka):
    good = secure(kafka, "PLAIN")
    for change in {"ca_file": None, "tls": True}, {"address": good.address.replace("127.0.0.1", "localhost")}:
        with pytest.raises(UnavailableError, match="TLS"):
            asyncio.run(create_missing(replace(good, **change)))


def test_a_broker_that_asks_for_a_client_certificate_gets_it(kafka):
    settings = settings_for(kafka.mutual_address, "mutual", ca_file=kafka.ca_file)
    with pytest.raises(UnavailableError):
        asyncio.run(create_missing(settings))
    asyncio.run(create_missing(replace(settings, cert_file=kafka.ca_file, key_file=kafka.key_file)))
    assert "mutual" in kafka.admin("list_topics")
