"""Call a running service over gRPC. `anytimerec.client.publisher` sends events through Kafka instead."""

from anytimerec.client.clients import AsyncClient, Client, ServiceError
from anytimerec.client.messages import ItemChange, ListOptions
from anytimerec.v1.recommender_pb2 import Boost, ItemList, RecommendRequest

__all__ = [
    "AsyncClient",
    "Boost",
    "Client",
    "ItemChange",
    "ItemList",
    "ListOptions",
    "RecommendRequest",
    "ServiceError",
]
