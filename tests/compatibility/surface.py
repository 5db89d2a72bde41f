"""What users' programs may rely on, a line each. To add new lines: python -m tests.compatibility.surface"""

import importlib
import inspect
import json
import tempfile
import typing
from contextlib import suppress
from pathlib import Path

import polars as pl
import typer
from pydantic import BaseModel

import widedeep
from tests import kit
from widedeep.cli.main import app
from widedeep.config.schema import Config
from widedeep.server.app import create_app
from widedeep.tuning.settings import SweeperSettings

RELEASED = Path(__file__).with_name("surface.txt")
# Stored models, projects and users' model_fns name these.
IMPORTED = (
    "hydra_plugins.widedeep_launchers",
    "hydra_plugins.widedeep_sweepers:GridSweeper",
    "hydra_plugins.widedeep_sweepers:OptunaSweeper",
    "widedeep.model.model_fn:model_fn",
    "widedeep.tracking.pyfunc:_load_pyfunc",
)


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"widedeep {name}"
        yield from (f"widedeep {name} {flag}" for option in command.params for flag in option.opts if flag[0] == "-")


def keys(annotation, key):
    """Each key, and each value of one that takes only a few."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    yield key
    if origin is typing.Literal:
        yield from (f"{key}={value}" for value in arguments)
    elif origin is dict:
        yield from keys(arguments[1], f"{key}.*")
    elif origin:
        yield from (line for argument in arguments for line in keys(argument, key))
    elif inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield from keys(field.annotation, f"{key}.{field.alias or name}")


def python_names():
    members = {f"Model.{name}": member for name, member in vars(widedeep.Model).items() if name[0] != "_"}
    for name, member in ({name: getattr(widedeep, name) for name in widedeep.__all__} | members).items():
        yield f"widedeep.{name}"
        for place, argument in enumerate(
            inspect.signature(member).parameters.values() if inspect.isfunction(member) else ()
        ):
            yield f"widedeep.{name}({argument.name})" + f" at {place}" * (argument.kind != argument.KEYWORD_ONLY)


def imports():
    for name in IMPORTED:
        module, _, attribute = name.partition(":")
        with suppress(ImportError, AttributeError):
            getattr(importlib.import_module(module), attribute or "__name__")
            yield f"import {name}"


def model_fn_arguments():
    """What probe.py finds to be true of the real objects, while a model trains with it as its model_fn."""
    rows = kit.examples(200).with_columns(apps=pl.concat_list("city", "plan"))
    columns = {"age": {"kind": "numeric"}, "city": {"kind": "vocabulary"}, "apps": {"kind": "vocabulary"}}
    deep = {"age": {"as": "value"}, "city": {"as": "embedding", "dimension": 2}}
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.jsonl"
        settings = {
            "features": {"columns": columns, "wide": ["city", "apps"], "deep": deep},
            "model": {"model_fn": f"{RELEASED.with_name('probe.py')}:model_fn", "params": {"report": str(report)}},
            "data.weight": "spend",
            "training.max_steps": 1,
        }
        widedeep.fit(rows, "bought", settings=settings)
        return {f"model_fn: {json.loads(line)}" for line in report.read_text().splitlines()}


def surface():
    routes = {f"{method} {route.path}" for route in create_app(None).routes for method in route.methods}
    settings = {*keys(Config, "conf"), *keys(SweeperSettings, "hydra.sweeper")}
    return {*commands(), *settings, *python_names(), *routes, *imports(), *model_fn_arguments()}


if __name__ == "__main__":
    RELEASED.write_text("\n".join(sorted(surface() | set(RELEASED.read_text().splitlines()))) + "\n")
