"""The manual's Python examples run in a notebook's kernel, each page's in order."""

import re

import pytest
from conftest import PATIENCE, ROOT, command
from jupyter_client.manager import run_kernel


def cells(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def execute(kernel, cell):
    """What it has shown as HTML."""
    shown = []

    def note(message):
        shown.append(message["content"].get("data", {}).get("text/html", ""))

    reply = kernel.execute_interactive(cell, timeout=PATIENCE, output_hook=note)["content"]
    assert reply["status"] == "ok", "\n".join([cell, *reply.get("traceback", [])])
    return "".join(shown)


@pytest.fixture
def kernel():
    with run_kernel() as kernel:
        yield kernel


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/python-modules.md", "docs/dask.md"]
)
def test_the_examples_run(page, kernel):
    command("init", "dimuon")
    assert cells(page)
    for cell in cells(page):
        execute(kernel, cell)


def test_a_notebook_shows_progress_the_plan_and_the_result(kernel):
    execute(kernel, "import beamfence; config = {'source': {'type': 'Empty'}}")
    assert '<img alt="The plan"' in execute(kernel, "beamfence.check(config)")
    shown = execute(kernel, "beamfence.run(config, duration=1, events=10**12)")
    assert re.search(
        '<progress value="[1-9].*max="1000000000000".*<pre>.*Processed', shown, re.DOTALL
    )
