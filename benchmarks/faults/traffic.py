"""Events and queries that flow throughout a run, and a record of what came of them."""

import json
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack
from itertools import count
from random import Random
from urllib.error import HTTPError

from benchmarks.faults.cluster import TOPIC

USERS, ITEMS = 1_000, 300

_FIRST_MS = 1_700_000_000_000
_BATCH_EVENTS = 6


def shopping(random, tenant_names):
    """Yield purchases, guest orders, returns, erasures, and events that are sent a second time."""
    purchases = []
    for n in count():
        tenant, user_id, draw = random.choice(tenant_names), f"u{random.randrange(USERS)}", random.random()
        event = {"tenant": tenant, "order_id": f"{random.getrandbits(64):x}", "timestamp": _FIRST_MS + n * 1000}
        if purchases and draw < 0.1:
            yield random.choice(purchases)
        elif purchases and draw < 0.2:
            yield random.choice(purchases) | {"type": "return", "timestamp": event["timestamp"]}
        elif 0.2 <= draw < 0.21:
            yield {"tenant": tenant, "type": "erase_user", "user_id": user_id, "timestamp": event["timestamp"]}
        else:
            item_ids = sorted({f"i{int(ITEMS * random.random() ** 2)}" for _ in range(random.randint(1, 3))})
            event["items"] = [{"item_id": item_id, "quantity": random.randint(1, 3)} for item_id in item_ids]
            purchases.append(event if draw > 0.95 else event | {"user_id": user_id})
            yield purchases[-1]


class Threads(ExitStack):
    """Repeats steps in the background. A step that raises ends, and fails the run."""

    def __init__(self):
        super().__init__()
        self.problems = []
        self.stopping = threading.Event()

    def repeat(self, step, pause_s):
        def work():
            try:
                while not self.stopping.wait(pause_s):
                    step()
            except Exception as error:
                self.problems.append(f"{step.__name__}: {error!r}")

        (thread := threading.Thread(target=work, daemon=True)).start()
        self.callback(thread.join, 60)
        self.callback(self.stopping.set)


class Traffic(Threads):
    """Two tenants send through Kafka, and one through Record. An event is sent until it is acknowledged."""

    def __init__(self, cluster, seed):
        super().__init__()
        self._cluster, self._random = cluster, Random(seed)
        self._for_kafka = shopping(Random(f"{seed} kafka"), ["default", "default", "thrifty"])
        self._for_record = shopping(Random(f"{seed} record"), ["direct"])
        self.publishing, self.recording = threading.RLock(), threading.Lock()  # whoever holds one stops that flow
        self.published, self.recorded = [], []
        self.doubtful = 0  # records that Kafka may have stored without saying so
        self.expired = 0  # records that retention was made to delete unread
        self.answers = Counter()

    def start(self):
        self.publish(300)
        self._cluster.await_recovery()
        self.repeat(self.publish, 0.25)
        self.repeat(self.record, 0.5)
        self.repeat(self.query, 0.05)
        return self

    def events(self, how_many):
        with self.publishing:
            return [next(self._for_kafka) for _ in range(how_many)]

    def publish(self, how_many=_BATCH_EVENTS):
        with self.publishing:
            self.published += self.send(self.events(how_many))

    def send(self, events):
        options = ["-E", "-Xenable.idempotence=true", "-Xsticky.partitioning.linger.ms=0", "-Xmessage.timeout.ms=90000"]
        while not self.stopping.is_set():
            try:
                self._cluster.kafka.publish(TOPIC, events, *options, "-Xreconnect.backoff.max.ms=500", "-q")
                return events
            except subprocess.CalledProcessError:
                self.doubtful += len(events)
                time.sleep(0.5)
        return []

    def record(self):
        with self.recording:
            events = [next(self._for_record) for _ in range(_BATCH_EVENTS)]
            while not (reply := self._call("record", True, tenant="direct", events=events)):
                if self.stopping.wait(0.2):
                    return
            assert reply["accepted"] == len(events), reply
            self.recorded += events

    def query(self):
        item_id, user_id = f"i{self._random.randrange(ITEMS)}", f"u{self._random.randrange(USERS)}"
        choices = [
            ("bestsellers", {}),
            ("similar-items", {"item_id": item_id}),
            ("recommend", {"item_ids": [item_id]}),
            ("recommend", {"user_id": user_id}),
        ]
        rpc, request = self._random.choice(choices)
        reply = self._call(rpc, "user_id" in request, **request)
        assert reply is None or len(reply["items"]) == 10, (rpc, reply)
        self.answers["excused" if reply is None else "degraded" if reply["degraded"] else "whole"] += 1

    def _call(self, rpc, needs_database, **request):
        """Give the reply, or None for a failure that the fault in progress excuses. Any other is a problem."""
        host, excused = self._random.choice(self._cluster.hosts), set(self._cluster.excused)
        try:
            reply = host.call(rpc, **request)
            if not reply.get("degraded") or (needs_database and "database" in excused | self._cluster.excused):
                return reply
            failure = "a degraded answer"
        except HTTPError as error:
            failure = json.load(error)
            if error.code == 503 and needs_database and "database" in excused | self._cluster.excused:
                return None
        except Exception as error:
            failure = repr(error)
            if host in excused | self._cluster.excused:
                return None
        self.problems.append(f"{time.strftime('%X')} {rpc} on {host.log.stem}: {failure}")
        return None
