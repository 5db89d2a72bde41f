"""What users' programs may rely on, a line each. To add new lines: python -m tests.compatibility.surface"""

import inspect
import typing
from pathlib import Path

import typer
from pydantic import BaseModel

import widedeep
from widedeep.cli.main import app
from widedeep.config.schema import Config
from widedeep.server.app import create_app
from widedeep.tuning.settings import SweeperSettings

RELEASED = Path(__file__).with_name("surface.txt")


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


def surface():
    routes = {f"{method} {route.path}" for route in create_app(None).routes for method in route.methods}
    return {*commands(), *keys(Config, "conf"), *keys(SweeperSettings, "hydra.sweeper"), *python_names(), *routes}


if __name__ == "__main__":
    RELEASED.write_text("\n".join(sorted(surface() | set(RELEASED.read_text().splitlines()))) + "\n")
