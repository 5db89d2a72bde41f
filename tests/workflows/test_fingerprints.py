"""A step's digest must change with any code or library that can change its output."""

import shutil
import sys
from importlib.metadata import packages_distributions
from pkgutil import resolve_name

import grimp
import pytest
from packaging.utils import canonicalize_name

from tests import kit
from tests.versions import ranges
from widedeep.core.tasks import FURTHER_TASKS
from widedeep.data.examples import EXAMPLES
from widedeep.data.lookups.tables import LOOKUPS
from widedeep.workflows import fingerprints
from widedeep.workflows.fingerprints import LIBRARIES, PACKAGES

STARTS = {
    "ingest": ["widedeep.data.ingest", "widedeep.data.formats.*"],  # which are imported by name
    "prepare": ["widedeep.workflows.prepare"],
    "train": ["widedeep.workflows.train"],
    "evaluate": ["widedeep.evaluation.report"],
    "register": ["widedeep.tracking.records"],
    "baseline": ["widedeep.evaluation.baseline.fit"],
}
# What the steps load by name: all of them the owners' kinds, and some the parts that a kind of examples names.
KINDS = [*FURTHER_TASKS.values(), *LOOKUPS.values(), *EXAMPLES.values()]
NAMED = {
    "train": [resolve_name(kind).input_fn for kind in EXAMPLES.values()],
    "evaluate": [resolve_name(kind).evaluator for kind in EXAMPLES.values()],
}
# Locks, progress bars, settings and the store's database: no output is computed with these.
PLUMBING = {
    "filelock",
    "hydra",
    "joblib",
    "omegaconf",
    "packaging",
    "psutil",
    "pydantic",
    "rich",
    "ruamel",
    "sqlalchemy",
    "yaml",
}
# Tasks and columns import it in the methods that build graphs, and these steps build none.
NEVER_CALLED = {"ingest": {"tensorflow"}, "baseline": {"tensorflow"}}


def digests():
    return {step: fingerprints.code_digest.__wrapped__(step) for step in STARTS}


def changed(before):
    return {step for step, digest in digests().items() if digest != before[step]}


def test_the_tables_hold_every_package_and_library_that_a_step_imports():
    graph = grimp.build_graph(
        "widedeep", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )
    distributions, pins = packages_distributions(), ranges.versions_in(ranges.PINS.read_text())
    assert STARTS.keys() == PACKAGES.keys() == LIBRARIES.keys()
    for step, patterns in STARTS.items():
        starts = {module for pattern in patterns for module in graph.find_matching_modules(pattern)}
        starts |= {name.partition(":")[0] for name in [*KINDS, *NAMED.get(step, [])]}
        modules = starts.union(*map(graph.find_upstream_modules, starts))
        own = {module.split(".")[1] for module in modules if module.startswith("widedeep.")}
        assert own and own <= set(PACKAGES[step]), step
        assert all(f"widedeep.{package}" in graph.modules for package in PACKAGES[step]), step
        assert set(LIBRARIES[step]) <= pins.keys(), step

        libraries = {module for module in modules if not module.startswith("widedeep")} - sys.stdlib_module_names
        for library in libraries - PLUMBING - NEVER_CALLED.get(step, set()):
            names = map(canonicalize_name, distributions.get(library, [library]))  # an extra may not be installed
            assert set(names) & set(LIBRARIES[step]), (step, library)


def test_an_edit_changes_the_steps_that_import_its_package(tmp_path, monkeypatch):
    sources = shutil.copytree(kit.REPOSITORY / "src/widedeep", tmp_path / "src", ignore=shutil.ignore_patterns("*.pyc"))
    before = digests()
    monkeypatch.setattr(fingerprints, "_SOURCES", sources)
    assert not changed(before), "where the package is installed doesn't matter"
    for module, steps in {
        "core/columns/terms.py": set(STARTS),
        "recommend/index.py": set(STARTS),
        "workflows/train.py": {"prepare", "train"},
        "tracking/logged_models.py": {"register"},
        "cli/main.py": set(),
    }.items():
        before = digests()
        (sources / module).write_text((sources / module).read_text() + '\nQUERY = "SELECT name FROM log"\n')
        assert changed(before) == steps, module


@pytest.mark.parametrize(
    ("library", "steps"),
    [
        ("numpy", set(STARTS)),
        ("duckdb", set(STARTS)),
        ("chardet", set(STARTS)),
        ("fastexcel", set(STARTS)),
        ("pyfarmhash", {"train", "evaluate", "register"}),
    ],
)
def test_an_upgrade_changes_the_steps_that_compute_with_the_library(library, steps, monkeypatch):
    before, version = digests(), fingerprints.version
    monkeypatch.setattr(fingerprints, "version", lambda name: "99.0" if name == library else version(name))
    assert changed(before) == steps
