"""The Admin service: tenants and keys."""

from collections.abc import Callable
from typing import Any

import msgspec
from google.protobuf.json_format import MessageToDict

from anytimerec.events.limits import InvalidInputError
from anytimerec.server.access import TRUSTED, permit, tenant_for
from anytimerec.store import keys, tenants, versions
from anytimerec.store.clock import now_ms
from anytimerec.store.keys import ADMIN, OPERATOR, Key
from anytimerec.store.store import Store
from anytimerec.store.tenants import Plan, Tenant
from anytimerec.v1 import admin_pb2 as pb


class Admin:
    """Each method takes its RPC's request and returns its reply. `changed` hears the name of a tenant that changed."""

    def __init__(self, store: Store, changed: Callable[[str], None] = lambda _: None) -> None:
        self._store, self._database, self._changed = store, store.database, changed

    def create_tenant(self, request: pb.CreateTenantRequest, key: Key = TRUSTED) -> pb.Tenant:
        permit(key, OPERATOR)
        return _tenant_message(tenants.create(self._database, request.tenant, **_fields(request.plan)))

    def get_tenant(self, request: pb.GetTenantRequest, key: Key = TRUSTED) -> pb.Tenant:
        return _tenant_message(tenant_for(self._database, key, ADMIN, request.tenant))

    def list_tenants(self, _: pb.ListTenantsRequest, key: Key = TRUSTED) -> pb.ListTenantsResponse:
        permit(key, OPERATOR)
        return pb.ListTenantsResponse(tenants=map(_tenant_message, tenants.every(self._database)))

    def update_tenant(self, request: pb.UpdateTenantRequest, key: Key = TRUSTED) -> pb.Tenant:
        tenant, defaults = tenant_for(self._database, key, OPERATOR, request.tenant), msgspec.structs.asdict(Plan())
        if not defaults.keys() >= set(request.clear):
            raise InvalidInputError(f"clear names fields of the plan: {', '.join(defaults)}")
        fields = {name: defaults[name] for name in request.clear} | _fields(request.plan)
        tenant = tenants.configure(self._database, tenant.id, **fields)
        self._changed(tenant.name)
        return _tenant_message(tenant)

    def delete_tenant(self, request: pb.DeleteTenantRequest, key: Key = TRUSTED) -> pb.DeleteTenantResponse:
        tenant = tenant_for(self._database, key, OPERATOR, request.tenant)
        if not request.tenant:
            raise InvalidInputError("tenant is required")
        versions.delete_tenant(self._store, tenant.id)
        self._changed(tenant.name)
        return pb.DeleteTenantResponse()

    def create_key(self, request: pb.CreateKeyRequest, key: Key = TRUSTED) -> pb.Key:
        is_operator = request.scope == OPERATOR
        permit(key, OPERATOR if is_operator else ADMIN)
        tenant_id = (
            None if is_operator and not request.tenant else tenant_for(self._database, key, ADMIN, request.tenant).id
        )
        made, secret = keys.create(self._database, request.scope, tenant_id, now_ms())
        self._changed(made.tenant or "")
        return _key_message(made, secret)

    def list_keys(self, request: pb.ListKeysRequest, key: Key = TRUSTED) -> pb.ListKeysResponse:
        is_all = key.scope == OPERATOR and not request.tenant
        tenant_id = None if is_all else tenant_for(self._database, key, ADMIN, request.tenant).id
        return pb.ListKeysResponse(keys=map(_key_message, keys.every(self._database, tenant_id)))

    def revoke_key(self, request: pb.RevokeKeyRequest, key: Key = TRUSTED) -> pb.Key:
        permit(key, ADMIN)
        revoked = keys.revoke(self._database, request.id, now_ms(), key.tenant_id)
        self._changed(revoked.tenant or "")
        return _key_message(revoked)


def _fields(plan: pb.Plan) -> dict[str, Any]:
    try:
        return MessageToDict(plan, preserving_proto_field_name=True)
    except ValueError:
        raise InvalidInputError("a setting must be a finite number") from None


def _tenant_message(tenant: Tenant) -> pb.Tenant:
    counts = {name: getattr(tenant, name) for name in ("users", "items", "lines", "model_version")}
    plan = msgspec.structs.asdict(tenant.plan)
    plan["max_rows"] = plan["max_rows"] and min(plan["max_rows"], 2**32 - 1)
    return pb.Tenant(name=tenant.name, plan=pb.Plan(**plan), **counts)


def _key_message(key: Key, secret: str | None = None) -> pb.Key:
    message = pb.Key(id=key.id, tenant=key.tenant or "", scope=key.scope, key=secret)
    message.created.FromMilliseconds(key.created_ms)
    if key.revoked_ms is not None:
        message.revoked.FromMilliseconds(key.revoked_ms)
    return message
