"""The places that name versions, and the files to ship, agree."""

import tomllib

from tests import kit
from tests.versions import ranges


def test_make_and_the_readme_name_the_pythons_that_pip_accepts():
    oldest, *_, newest = ranges.pythons()
    makefile, readme = ((kit.REPOSITORY / name).read_text() for name in ("Makefile", "README.md"))
    assert f"(3, {oldest[2:]}) <= sys.version_info < (3, {int(newest[2:]) + 1})" in makefile
    assert f"Python {oldest} to {newest}" in makefile
    assert f"Python {oldest} to {newest}" in readme
    assert ranges.pythons("scoring")[0] == oldest


def test_each_dependency_has_a_lower_bound_and_a_pin_that_meets_it():
    bounds, pins = ranges.lower_bounds(), ranges.versions_in(ranges.PINS.read_text())
    assert len(bounds) == len(ranges.project()["dependencies"])
    assert [name for name, bound in bounds.items() if name not in pins or pins[name] < bound] == []


def test_the_wheel_has_every_group_of_settings_that_init_copies():
    build = tomllib.loads((kit.REPOSITORY / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    shipped = {name for name in build["targets"]["wheel"]["force-include"] if name.startswith("conf/")}
    ours = {f"conf/{path.name}" for path in (kit.REPOSITORY / "conf").iterdir()}
    assert shipped == ours - {"conf/data", "conf/features"}
