"""The three wire APIs: each turns a request into bytes, and names the builder of its reply."""

from longthread.models.apis.base import Api
from longthread.models.apis.chat import ChatApi
from longthread.models.apis.messages import MessagesApi
from longthread.models.apis.responses import ResponsesApi

__all__ = ["APIS", "Api"]

APIS: dict[str, type[Api]] = {api.name: api for api in (ChatApi, ResponsesApi, MessagesApi)}
