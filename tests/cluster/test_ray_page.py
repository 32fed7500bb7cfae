import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.filterwarnings("ignore")

PAGE = Path(__file__).parents[2] / "docs" / "ray.md"


def test_the_example_runs(server, monkeypatch, request, capsys):
    server.apis = {"chat"}
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "for-the-example")
    request.getfixturevalue("cluster")  # only now, so that it inherits those variables
    (example,) = re.findall(r"```py\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    exec(example, {"__name__": "__main__"})
    assert "kind='flow_end', node=None, data='ok'" in capsys.readouterr().out
    assert "Shops open at nine." in server.requests[0]["messages"][-1]["content"]
