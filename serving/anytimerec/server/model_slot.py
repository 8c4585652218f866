"""The model that one tenant serves. Another version loads beside it, and then takes its place in one assignment."""

from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

import structlog

from anytimerec.model.format import CorruptModelError, NewerModelError, size_bytes
from anytimerec.model.model import Model
from anytimerec.model.scorer import Scorer
from anytimerec.model.settings import Settings
from anytimerec.server import profiles
from anytimerec.server.connections import Connections
from anytimerec.server.relay import step_aside
from anytimerec.server.warm_up import rehearse
from anytimerec.store import versions
from anytimerec.store.errors import NotFoundError, UnavailableError
from anytimerec.store.files import Files
from anytimerec.store.models import Loader
from anytimerec.store.tenants import Tenant
from anytimerec.store.versions import Version

log = structlog.get_logger()

_SWAP_WAIT_S = 0.2  # the request that finds a new version waits this long for it, and the others not at all
_FIRST_WAIT_S = 10  # with no model in memory; after that, bestsellers answer until it arrives
_RETRY_S = 2


class Served(NamedTuple):
    """A request reads this once, so its whole answer comes from one version."""

    version: int
    scorer: Scorer
    size_bytes: int = 0


class ModelSlot:
    """One thread at a time calls `follow`."""

    def __init__(self, files: Files, connections: Connections, loaders: Executor) -> None:
        self.served = Served(0, Scorer(Model(Settings())))
        self.refusal = ""  # why no version can be served, if an upgrade is the cure
        self._loader, self._connections, self._loaders = Loader(files), connections, loaders
        self._loading: Future[None] | None = None
        self._retry: tuple[int, float] = 0, 0.0  # a version that failed to load, and when to try it again
        self._met: tuple[int, int] = 0, 0  # the version whose anchors were read, and the tenant's erasures by then

    def follow(self, tenant: Tenant) -> None:
        wanted = tenant.model_version
        is_due = wanted != self._retry[0] or monotonic() > self._retry[1]
        if wanted != self.served.version and is_due and (self._loading is None or self._loading.done()):
            step_aside()
            self._loading = self._loaders.submit(self._load, tenant)
            is_blind = not self.served.version and not self._retry[0]
            wait([self._loading], _FIRST_WAIT_S if is_blind else _SWAP_WAIT_S)
        served = self.served
        if served.scorer.anchors and self._met != (served.version, tenant.erasures):
            self._meet_anchors(served.scorer, tenant)
            self._met = served.version, tenant.erasures

    def _load(self, tenant: Tenant) -> None:
        """Load the wanted version. If it is unusable the one in memory stays, or else an older one is tried."""
        wanted = tenant.model_version
        try:
            kept = [v for v in self._connections.run(versions.every, tenant.id) if v.version <= wanted]
            for version in kept[:1] if self.served.version else kept:
                if served := self._read(tenant, version):
                    self.served, self.refusal = served, ""
                    break
        except UnavailableError as error:
            log.warning("model cannot be loaded yet", tenant=tenant.name, version=wanted, error=str(error))
        except Exception:
            log.exception("model failed to load", tenant=tenant.name, version=wanted)
        self._retry = (0, 0) if self.served.version == wanted else (wanted, monotonic() + _RETRY_S)

    def _read(self, tenant: Tenant, version: Version) -> Served | None:
        try:
            model = self._loader.load(version)
        except NewerModelError as error:
            log.error("model is refused", tenant=tenant.name, version=version.version, error=str(error))
            self.refusal = "" if self.served.version else str(error)
            return None
        except (CorruptModelError, NotFoundError) as error:
            if not version.damaged:
                log.error("model is damaged", tenant=tenant.name, version=version.version, error=str(error))
                with suppress(NotFoundError):  # the tenant was deleted
                    self._connections.run(versions.report_damage, tenant.id, version.version)
            return None
        scorer = Scorer(model)
        self._meet_anchors(scorer, tenant)
        rehearse(scorer)
        return Served(version.version, scorer, 2 * size_bytes(model))  # the scorer rearranges a copy of the weights

    def _meet_anchors(self, scorer: Scorer, tenant: Tenant) -> None:
        if scorer.anchors:
            step_aside()
            scorer.meet_anchors([self._connections.run(profiles.of_buyer, tenant.id, n) for n in scorer.anchors])
