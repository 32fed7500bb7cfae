"""A pipeline as a LangChain `Runnable`."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config

from longthread.pipeline.inputs import Input

if TYPE_CHECKING:
    from longthread.pipeline.pipeline import Pipeline


class PipelineRunnable(Runnable[Input, str]):
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline

    def invoke(self, input: Input, config: RunnableConfig | None = None, **_: Any) -> str:
        return self.pipeline.invoke(input, ensure_config(config))

    async def ainvoke(self, input: Input, config: RunnableConfig | None = None, **_: Any) -> str:
        return await self.pipeline.ainvoke(input, ensure_config(config))

    def stream(self, input: Input, config: RunnableConfig | None = None, **_: Any) -> Iterator[str]:
        return self.pipeline.stream(input, ensure_config(config))

    def astream(
        self, input: Input, config: RunnableConfig | None = None, **_: Any
    ) -> AsyncIterator[str]:
        return self.pipeline.astream(input, ensure_config(config))
