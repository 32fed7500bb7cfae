# The public names, each loaded from its module when it is first used.

from .agent import Agent
from .agent.parser import Parser
from .compression.blocks import MemoryBlock
from .compression.compress import Category, CompressedResult, Removal, acompress, compress
from .compression.manager import ContextManager, OverflowPolicy
from .config.schema import Config, init_config
from .context.digest import DigestStrategy
from .context.hide_rules import (
    HideMode,
    ToolResultHideRule,
    message_matches_rule,
    resolve_full_tool_name,
)
from .context.strategies.custom import CompressionStrategy, Tokenizer
from .context.strategies.dropping import (
    DeduplicationStrategy,
    ImportanceStrategy,
    SlidingWindowStrategy,
)
from .context.strategies.hybrid import HybridStrategy
from .context.view import View
from .errors import (
    AuthenticationError,
    BadRequestError,
    BudgetError,
    ConfigError,
    ContextOverflowError,
    ContextWarning,
    LongthreadError,
    MCPError,
    MessageError,
    ModelConnectionError,
    ModelError,
    ModelTimeoutError,
    NameTakenError,
    NodeError,
    NotFoundError,
    ParseError,
    QuotaError,
    RateLimitError,
    ServerError,
    StepLimitError,
    StorageError,
    ThreadConflictError,
)
from .graph.decorator import chainable
from .graph.events import BaseCallback, GraphEvent, StdoutCallback
from .graph.nodes import ConditionalBranch, Graph, Node, Parallel, Recursive, loop
from .graph.parts import NodeOutput, end_loop, passthrough, respond
from .graph.runner import Runner
from .integrations.langchain.history import LangChainAdapter
from .integrations.langchain.middleware import LangChainMiddleware
from .memory.memory import Memory
from .memory.records import Record
from .memory.search import Hit
from .memory.splitter import TimeSplitter
from .messages import (
    AIMessage,
    AIMessageChunk,
    AssistantEvent,
    CompressedMessage,
    HumanMessage,
    Message,
    OutputFormat,
    Request,
    StreamEvent,
    StreamEventKind,
    SystemMessage,
    ThinkingEvent,
    TokenCalculator,
    ToolCall,
    ToolCallEvent,
    ToolMessage,
    ToolResult,
    ToolResultEvent,
    ToolSpec,
    Usage,
    extract_assistant_text,
    extract_thinking,
)
from .messages.images.options import ImageAttach
from .messages.values import ImageMessage
from .models import Model
from .models.embeddings import Vector
from .models.scripted import ScriptedModel
from .pipeline.end_detector import EndDetector
from .pipeline.pipeline import Pipeline, build_pipeline
from .store import ChatProject, ChatSession
from .text import printable
from .thread import Thread
from .thread.log import BranchNode
from .thread.placeholders import (
    get_original_content,
    is_hidden_for_model,
    restore_hidden_tool_messages,
)
from .tokens import EncoderType
from .tools import Tool, ToolError, combine_tools, run_tool_call, tool
from .tools.mcp import MCPClient, MCPPromptInfo, MCPResourceInfo
from .wire.dicts import to_dicts
from .wire.provider import Provider

__all__ = [
    "AIMessage",
    "AIMessageChunk",
    "Agent",
    "AssistantEvent",
    "AuthenticationError",
    "BadRequestError",
    "BaseCallback",
    "BranchNode",
    "BudgetError",
    "Category",
    "ChatProject",
    "ChatSession",
    "CompressedMessage",
    "CompressedResult",
    "CompressionStrategy",
    "ConditionalBranch",
    "Config",
    "ConfigError",
    "ContextManager",
    "ContextOverflowError",
    "ContextWarning",
    "DeduplicationStrategy",
    "DigestStrategy",
    "EncoderType",
    "EndDetector",
    "Graph",
    "GraphEvent",
    "HideMode",
    "Hit",
    "HumanMessage",
    "HybridStrategy",
    "ImageAttach",
    "ImageMessage",
    "ImportanceStrategy",
    "LangChainAdapter",
    "LangChainMiddleware",
    "LongthreadError",
    "MCPClient",
    "MCPError",
    "MCPPromptInfo",
    "MCPResourceInfo",
    "Memory",
    "MemoryBlock",
    "Message",
    "MessageError",
    "Model",
    "ModelConnectionError",
    "ModelError",
    "ModelTimeoutError",
    "NameTakenError",
    "Node",
    "NodeError",
    "NodeOutput",
    "NotFoundError",
    "OutputFormat",
    "OverflowPolicy",
    "Parallel",
    "ParseError",
    "Parser",
    "Pipeline",
    "Provider",
    "QuotaError",
    "RateLimitError",
    "Record",
    "Recursive",
    "Removal",
    "Request",
    "Runner",
    "ScriptedModel",
    "ServerError",
    "SlidingWindowStrategy",
    "StdoutCallback",
    "StepLimitError",
    "StorageError",
    "StreamEvent",
    "StreamEventKind",
    "SystemMessage",
    "ThinkingEvent",
    "Thread",
    "ThreadConflictError",
    "TimeSplitter",
    "TokenCalculator",
    "Tokenizer",
    "Tool",
    "ToolCall",
    "ToolCallEvent",
    "ToolError",
    "ToolMessage",
    "ToolResult",
    "ToolResultEvent",
    "ToolResultHideRule",
    "ToolSpec",
    "Usage",
    "Vector",
    "View",
    "acompress",
    "build_pipeline",
    "chainable",
    "combine_tools",
    "compress",
    "end_loop",
    "extract_assistant_text",
    "extract_thinking",
    "get_original_content",
    "init_config",
    "is_hidden_for_model",
    "loop",
    "message_matches_rule",
    "passthrough",
    "printable",
    "resolve_full_tool_name",
    "respond",
    "restore_hidden_tool_messages",
    "run_tool_call",
    "to_dicts",
    "tool",
]
