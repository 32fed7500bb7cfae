"""Processes that fork with a database open. The crash test adds kills to these."""

import subprocess
import sys

import pytest

from longthread import ChatProject, Memory

PRELUDE = """
import ctypes, gc, multiprocessing.util, os, signal, sys, threading, time, warnings
from longthread import *
warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside threads
gc.disable()  # which might close an inherited connection just in time
signal.alarm(60)
os.register_at_fork(after_in_child=lambda: signal.alarm(60))
project = ChatProject.open("p")
session = project.open_session("s")
memory = Memory(user="ada", embeddings=False)

def write(count):
    for _ in range(count):
        session.append(HumanMessage("Hello"))
        memory.add("Hello")
"""

OUTLIVING = """
(ready, tell), (gone, alive) = os.pipe(), os.pipe()
if {fork}:
    os.read(ready, 1)
    sys.exit()
os.close(alive)
write(5)
os.write(tell, b".")
os.read(gone, 1)
write(5)
{end}
"""


def run(program):
    """Returns once the last of its processes has closed the pipes."""
    done = subprocess.run([sys.executable, "-c", PRELUDE + program], capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout.split()


def stored():
    session = ChatProject.get(name="p").get_session(name="s")
    return len(session.thread), len(Memory(user="ada", embeddings=False).list())


@pytest.mark.parametrize(
    ("fork", "end"),
    [
        ("os.fork()", "sys.exit()"),
        ("os.fork()", "os.kill(os.getpid(), 9)"),
        ("ctypes.PyDLL(None).fork()", "os._exit(0)"),  # without Python's hooks
    ],
)
def test_a_child_that_outlives_its_parent_loses_nothing(db, fork, end):
    run(OUTLIVING.format(fork=fork, end=end))
    assert stored() == (10, 10)


def test_workers_of_multiprocessing_lose_nothing_while_their_parent_exits(db):
    run("""
def work(name):
    own = project.open_session(name)
    for _ in range(40):
        own.append(HumanMessage("Hello"))
        started.set()
context = multiprocessing.get_context("fork")
started = context.Event()
for name in "ab":
    context.Process(target=work, args=[name]).start()
started.wait()
""")
    project = ChatProject.get(name="p")
    assert [len(project.get_session(name=name).thread) for name in "ab"] == [40, 40]


def test_a_child_is_not_held_up_by_what_other_threads_were_doing(db):
    assert run("""
pipeline = Pipeline(Agent(ScriptedModel(lambda request: "ok")))
at = {"configurable": {"session_id": "s"}}
steps = lambda: write(1), lambda: memory.search("Hello"), lambda: pipeline.invoke("Hi", at)
stop = threading.Event()

def repeat(step):
    while not stop.is_set():
        step()

for step in steps:
    step()
for step in steps:
    for _ in range(3):
        stop.clear()
        (busy := threading.Thread(target=repeat, args=[step])).start()
        time.sleep(0.02)
        go, tell = os.pipe()
        if not (child := os.fork()):
            os.read(go, 1)
            session.refresh()
            step()
            assert session.thread.messages == project.open_session("s").thread.messages
            os._exit(0)
        stop.set()
        busy.join()
        os.write(tell, b".")
        print(os.waitpid(child, 0)[1], flush=True)
        session.refresh()
""") == ["0"] * 9  # fmt: skip


def test_a_child_forked_inside_a_transaction_refuses_to_write(db):
    assert run("""
with project.database.transaction():
    if not os.fork():
        try:
            write(1)
        except StorageError:
            print("refused", flush=True)
        os._exit(0)
    os.wait()
write(1)
""") == ["refused"]  # fmt: skip
    assert stored() == (1, 1)
