"""Sessions inside blocking and async views."""

import asyncio
import sys

import django
from django.conf import settings
from django.http import HttpResponse
from django.test import AsyncClient, Client
from django.urls import path
from fastapi import FastAPI
from fastapi.testclient import TestClient

from longthread import Agent, ChatProject, HumanMessage, ScriptedModel

agent = Agent(ScriptedModel(lambda request: f"{len(request.messages)} so far"))
app = FastAPI()


@app.get("/blocking")
def blocking():
    session = ChatProject.open("web").open_session("chat")
    return (HumanMessage("Hi") | session.thread | agent).content


@app.get("/async")
async def not_blocking():
    project = await asyncio.to_thread(ChatProject.open, "web")
    session = await project.aopen_session("chat")
    await session.aappend(HumanMessage("Hi"))
    return (await session.ainvoke(agent)).content


async def async_view(request):
    return HttpResponse(await not_blocking())


urlpatterns = [
    path("blocking", lambda request: HttpResponse(blocking())),
    path("async", async_view),
]


def test_fastapi(db):
    with TestClient(app) as client:
        answers = [client.get(route).json() for route in ("/blocking", "/async", "/blocking")]
    assert answers == ["1 so far", "3 so far", "5 so far"]


def test_django(db):
    if not settings.configured:
        settings.configure(ROOT_URLCONF=sys.modules[__name__], ALLOWED_HOSTS=["*"], SECRET_KEY="x")
        django.setup()
    routes = ("/blocking", "/async")
    responses = [*map(Client().get, routes), *(asyncio.run(AsyncClient().get(r)) for r in routes)]
    assert [response.text for response in responses] == [f"{n} so far" for n in (1, 3, 5, 7)]
