"""Seeded texts of the kinds that tools return, with the oddities that tempt a tidy-up."""

import json


def code(rng, n):
    indent = rng.choice(["    ", "\t", " " * 28])
    lines = [
        f"def step_{n}(x):",
        f"{indent}y_{n}  =  x    # {'-' * 30}",
        "",
        f"{indent}return y_{n}",
    ]
    return [*lines, *rng.choice([[""], ["", ""], ["# " + "=" * 40], ["\f"], ["```"], ['"""']])]


def table(rng, n):
    row = f"| SKU-{n:04} | {rng.randrange(900):>8} | {rng.choice(['15%', '', '5% [sale]'])} |"
    return [row] if n else ["| item | price | discount |", "|---|---|---|", row]


def xml(rng, n):
    lines = ["<item>", f"  <qty>{n % 10}</qty><b>A &amp; B{n}</b>", "<!-- c -->", "</item>"]
    return lines if n else ["<html><body>", "<script>", f"var k = {rng.random()};", "</script>"]


def fixed_width(rng, n):
    return [f"{n:<12}{'ACC' + str(rng.randrange(10**6)):<40}{rng.random():>40.2f}{' ' * (n % 5)}"]


def diff(rng, n):
    old, new = f"-    limit = {n}", f"+    limit = {rng.randrange(999)}"
    return [f"--- a/m{n}.py", f"+++ b/m{n}.py", f"@@ -{n},3 +{n},3 @@", " ", old, new, "+", "-"]


def log(rng, n):
    return rng.choice(
        [
            [f"12:00:{n:02} INFO job_{n} done"],
            ["retrying"] * 5,
            [f"{n}%|████████| {n}/100\r{n + 1}%|████████| {n + 1}/100"],
            [f"\x1b[1;31mERROR\x1b[0m disk_{n} failed\x1b[K"],
            ["\x1b[38;5;196m█;\x1b[0m" * 60],
            ["token=" + rng.randbytes(300).hex()],
        ]
    )


def records(rng, n):
    value = [{"type": "text", "text": f"a\n{n}", "id": f"r_{k}"} for k in range(rng.randrange(30))]
    return json.dumps({"content": value}, indent=rng.choice([None, 2])).split("\n")


def prose(rng, n):
    sentences = [
        f"Never  touch table_{n} at all.",
        f"We chose İzmir_{n}.",
        "以后不要改。",
        "So it is!",
    ]
    return [rng.choice([" ", "  ", "\t"]).join(rng.choices(sentences, k=rng.choice([1, 3, 40])))]


def lookalikes(rng, n):
    marks = ["[… 3-5]", "[…]", "[……]", "…", "x [×3]", "[Excerpt of ab123456, lines 1-9]"]
    return [rng.choice(marks), f"ab123456 user: value_{n}"]


KINDS = (code, table, xml, fixed_width, diff, log, records, prose, lookalikes)


def text(rng, size, kind=None):
    """About `size` characters."""
    kind, lines = kind or rng.choice(KINDS), []
    for n in range(size):
        lines += (more := kind(rng, n))
        if (size := size - sum(map(len, more)) - 1) <= 0:
            break
    ending = rng.choice(["\n", "\n", "\n", "\r\n", "\r", " \n"])
    return rng.choice(["", "", "\n", "  "]) + ending.join(lines) + rng.choice(["", ending, "\n\n"])
