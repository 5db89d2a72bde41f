"""MLflow's UI in real Chromium. Set WIDEDEEP_CHROMIUM if it isn't on the PATH."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests import kit
from tests.workflows.sweeps.helpers import family, sweep

pytestmark = pytest.mark.browser

STAY_ON_LOOPBACK = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def served(root):
    """Yields the address that `widedeep ui` prints."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(["widedeep", "ui", "--port", str(port)], cwd=root, stdout=subprocess.PIPE, text=True) as ui:
        try:
            address = ui.stdout.readline().strip()
            assert address.startswith(f"http://127.0.0.1:{port}/")
            yield address
        finally:
            ui.terminate()
    socket.create_server(("127.0.0.1", port)).close()  # the server has gone with the command


@contextmanager
def opened(address):
    from playwright.sync_api import expect, sync_playwright

    chromium = os.environ.get("WIDEDEEP_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Install Chromium, or name it in WIDEDEEP_CHROMIUM."
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=STAY_ON_LOOPBACK).new_page(
            viewport={"width": 1700, "height": 1000}
        )
        page.set_default_timeout(60_000)
        # As for one who has closed MLflow's assistant, which opens at the first visit.
        page.add_init_script("localStorage.setItem('mlflow.assistant.fab.autoOpenedOnFirstLoad_v1', 'true')")
        page.route(re.compile("/mlflow/assistant/"), lambda route: route.abort())
        page.goto(address)
        yield page


def compare(page, names):
    """Select these trials in the table, and open the comparison view."""
    for name in names:
        row = page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))
        row.get_by_role("checkbox", name="toggle row selection").check()
    page.get_by_role("button", name="Compare", exact=True).click()


def test_trials_are_ranked_in_the_table_and_can_be_compared(root):
    from playwright.sync_api import expect

    assert sweep(root, "sweep=default", "training.max_epochs=2", trials=4) == 0
    best_first = sorted(family(root)[1], key=lambda child: -child.metrics["validation/auc"])
    chosen = best_first[:3]
    with served(root) as address, opened(address) as page:
        trials = page.get_by_role("link", name=re.compile(r"^\d\d "))
        expect(trials).to_have_count(4)
        from_the_top = sorted(trials.all(), key=lambda link: link.bounding_box()["y"])
        assert [link.inner_text() for link in from_the_top] == [child.name for child in best_first]
        for title in ("validation/auc", "model.dropout"):
            expect(page.get_by_role("columnheader", name=title).first).to_be_visible()

        compare(page, [child.name for child in chosen])
        expect(page.get_by_text("Comparing 3 Runs").first).to_be_visible()
        expect(page.get_by_role("tab", name="Parallel Coordinates Plot")).to_be_visible()
        for child in chosen:
            expect(page.get_by_text(child.name).first).to_be_visible()
        expect(page.get_by_text(best_first[3].name)).to_have_count(0)
        for key in ("model.width_1", "model.dropout", "model.deep_optimizer.learning_rate"):
            cells = page.get_by_role("row").filter(has=page.get_by_text(key, exact=True)).last.get_by_role("cell")
            expect(cells).to_have_count(3)
            assert sorted(cells.all_inner_texts()) == sorted(child.parameters[key] for child in chosen)


def test_all_runs_compare_by_a_metric_and_the_registry_reads_as_text(root):
    from playwright.sync_api import expect

    kit.run_stages(root)
    assert sweep(root, "sweep=default", "training.max_epochs=1", trials=2) == 0
    assert kit.cli(root, "baseline") == 0
    assert kit.cli(root, "promote", "--force", "--reason", "It will do") == 0
    with served(root) as address, opened(address) as page:
        expect(page.get_by_role("link", name="v1 @champion @challenger: first model")).to_be_visible()
        page.get_by_role("checkbox").first.check()
        page.get_by_role("button", name="Compare", exact=True).click()
        expect(page.get_by_text("Comparing 6 Runs").first).to_be_visible()
        axes = page.locator(".parcoords .axis-title")
        expect(axes.first).to_have_text("algorithm")
        expect(axes.last).to_have_text("validation/auc")

        page.goto(f"{address.partition('/#')[0]}/#/models/shop")
        expect(page.get_by_role("cell", name="It will do")).to_be_visible()
        expect(page.get_by_text("Run: first model")).to_be_visible()
        assert "format_version" not in page.content()
