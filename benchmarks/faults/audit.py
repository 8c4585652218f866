"""What must hold, worked out from the acknowledged events alone, with none of the product's own logic."""

from collections import Counter

from anytimerec.events.lines import UNIT
from anytimerec.store import histories, items, offsets
from benchmarks.faults.cluster import BUDGETS_S
from benchmarks.faults.traffic import USERS
from tests.servers import PASSWORD

OVERDRAFT_S = 0.05  # the stated precision of billing


def net_quantities(events):
    """Map (buyer, item) to what was bought less what was returned. A guest order is its own buyer."""
    erased_ms, lines, net = Counter(), {}, Counter()
    for event in events:
        if event.get("type") == "erase_user":
            erased_ms[event["user_id"]] = max(erased_ms[event["user_id"]], event["timestamp"])
    for event in events:
        buyer, sign = event.get("user_id", ("guest", event.get("order_id"))), -1 if "type" in event else 1
        if event["timestamp"] > erased_ms[buyer]:
            for item in event["items"]:
                lines[buyer, item["item_id"], event["order_id"], event["timestamp"]] = sign * item["quantity"]
    for (buyer, item_id, *_), quantity in lines.items():
        net[buyer, item_id] += quantity
    return net


def check_tenant(database, tenant, events):
    """Comparing quantities, and not only incidence, shows even the loss of a repeat purchase."""
    expected, stored = net_quantities(events), Counter()
    listed = items.changed_since(database, tenant.id, 0)
    item_ids = {item.number: item.item_id for item in listed}
    for user_id in (f"u{n}" for n in range(USERS)):
        for line in histories.of_user(database, tenant, user_id):
            stored[user_id, item_ids[line["item"]]] += line["quantity"] / UNIT
    of_users = Counter({pair: quantity for pair, quantity in expected.items() if isinstance(pair[0], str)})
    wrong = {pair: (stored[pair], of_users[pair]) for pair in stored | of_users if stored[pair] != of_users[pair]}
    assert stored == of_users, f"{tenant.name} has wrong quantities: {list(wrong.items())[:5]} of {len(wrong)}"
    assert tenant.pairs == len(+of_users), f"{tenant.name} has {tenant.pairs} pairs, and not {len(+of_users)}"
    popularity = Counter({item.item_id: item.popularity for item in listed})
    assert popularity == Counter(item_id for _, item_id in +expected), f"{tenant.name} has a wrong popularity"


def events_from_kafka(database):
    """The fold would hide a record that was stored twice, and this counter would not."""
    sql = "SELECT sum(count) FROM traffic t JOIN tenants ON id = tenant WHERE t.name = ? AND tenants.name <> ?"
    return database.row(sql, "events", "direct")[0] or 0


def check_state(cluster, traffic):
    database = cluster.database
    with traffic.publishing, traffic.recording:
        cluster.await_recovery()
        acknowledged = traffic.published + traffic.recorded
        for name in BUDGETS_S:
            check_tenant(database, cluster.tenant(name), [event for event in acknowledged if event["tenant"] == name])
        surplus = events_from_kafka(database) - len(traffic.published)
        assert 0 <= surplus <= traffic.doubtful, f"{surplus} more records were counted than were published"
        totals = offsets.totals(database)
        assert (totals.lost_records, totals.dead_letters) == (traffic.expired, 0), (totals, traffic.expired)
    assert PASSWORD not in cluster.logs(), "a password was logged"


class Budgets:
    """Watches the ledger. Charges stay by the minute for at least an hour, and only those are compared."""

    def __init__(self, database):
        self._database = database
        self.spent_s = Counter()  # by tenant and minute

    def check(self):
        sql = (
            "SELECT name, at_ms, sum(cpu_us) FROM charges JOIN tenants ON id = tenant"
            " WHERE at_ms > (SELECT max(at_ms) FROM charges) - 3000000 GROUP BY name, at_ms"
        )
        now_s = Counter({(name, at_ms): cpu_us / 1e6 for name, at_ms, cpu_us in self._database.rows(sql)})
        oldest_ms = max(at_ms for _, at_ms in now_s) - 3_000_000
        for name, at_ms in now_s | self.spent_s:
            cpu_s = now_s[name, at_ms]
            assert cpu_s <= BUDGETS_S[name] + OVERDRAFT_S, f"{name} was charged {cpu_s} s in one minute"
            assert cpu_s >= self.spent_s[name, at_ms] or at_ms <= oldest_ms, f"{name}'s spending went down"
        self.spent_s |= now_s

    def fullest(self):
        """The largest share of a minute's budget that was charged."""
        return max(cpu_s / BUDGETS_S[name] for (name, _), cpu_s in self.spent_s.items())
