"""The count of events, which Kafka and the Record RPC share."""

from prometheus_client import Counter

_EVENTS = Counter("anytimerec_events_total", "Events received, by what became of them.", ["outcome"])

ACCEPTED = _EVENTS.labels("accepted")
REJECTED = _EVENTS.labels("rejected")  # refused in the reply to a Record call
DEAD_LETTERED = _EVENTS.labels("dead_lettered")
