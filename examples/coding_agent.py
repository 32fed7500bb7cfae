"""A coding agent for the current folder. It reads freely, and asks before it edits or runs.

    LONGTHREAD_CHAT_MODEL=openai/gpt-4.1 python examples/coding_agent.py "Make the tests pass"

Each folder has one stored conversation. Run it again to follow up, or with no task to resume.
"""

import subprocess
import sys
from pathlib import Path

from longthread import Agent, ChatProject, HumanMessage, ToolError, init_config, printable, tool

MODEL = init_config().chat_model or sys.exit("Set LONGTHREAD_CHAT_MODEL, such as openai/gpt-4.1.")
ROOT = Path.cwd().resolve()
HARMLESS = {"list_files", "read_file"}


def inside(path: str) -> Path:
    found = (ROOT / path).resolve()
    if not found.is_relative_to(ROOT):
        raise ToolError(f"{path} is outside the project")
    if any(part.startswith(".") for part in found.relative_to(ROOT).parts):
        raise ToolError(f"{path} is hidden, and may hold secrets")
    return found


@tool(idempotent=True)
def list_files(folder: str = ".") -> list[str]:
    """List a folder of the project."""
    return sorted(path.name + "/" * path.is_dir() for path in inside(folder).glob("[!.]*"))


@tool(idempotent=True)
def read_file(path: str) -> str:
    """Read a text file."""
    return inside(path).read_bytes().decode()


def edit_file(path: str, old: str, new: str) -> str:
    """Change a file, or create one.

    Args:
        old: Exact text that occurs once in the file. Empty for a new file.
        new: What takes its place.
    """
    file = inside(path)
    text = file.read_bytes().decode() if file.exists() else ""
    if text.count(old) != 1:
        raise ToolError(f"the old text occurs {text.count(old)} times in {path}, not once")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.replace(old, new).encode())
    return f"Edited {path}."


def run(command: str) -> str:
    """Run a shell command in the project."""
    done = subprocess.run(
        command, shell=True, input="", capture_output=True, errors="replace", timeout=300
    )
    return f"{done.stdout}{done.stderr}[exit status {done.returncode}]"


agent = Agent(
    MODEL,
    tools=[list_files, read_file, edit_file, run],
    system_prompt="You are a careful programmer. Read before you edit, and test what you change.",
    auto_tool_call=False,
)
thread = ChatProject.open("coding-agent").open_session(str(ROOT), compression_prompt=True).thread
if task := " ".join(sys.argv[1:]):
    thread.append(HumanMessage(task))
elif not thread or (thread[-1].role == "assistant" and not thread[-1].tool_calls):
    sys.exit("There is nothing to resume: give the agent a task.")

while True:
    for call in thread.pending_calls:
        print(printable(f"→ {call.name} {call.args}"))
        answer = "y" if call.name in HARMLESS else input("Allow? Type y, or say why not: ")
        if answer.strip().lower() in ("y", "yes"):
            agent.run_tool_call(call, thread=thread)
        else:
            agent.decline_tool_call(call, thread=thread, reason=answer)
    for event in agent.stream_events(thread):
        if event.kind == "assistant":
            print(printable(event.text), end="", flush=True)
    print()
    if not thread.pending_calls:
        break
