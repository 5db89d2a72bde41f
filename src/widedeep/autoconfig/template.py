"""The files of a new project: widedeep's own conf/ and dvc.yaml, around the user's data and features."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from widedeep.autoconfig.planning import Plan
from widedeep.autoconfig.writing import data_yaml, features_yaml
from widedeep.config import editing
from widedeep.config.editing import escaped
from widedeep.config.overrides import merged

_COPIED = ("dvc.yaml", ".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore", "experiments/daily.yaml")
_WRITTEN_GROUPS = ("data", "features")

_README = """\
# {name}

A Wide & Deep model, made with widedeep. Its settings are in `conf/`, and DVC keeps its data in `data/raw`.

| Command | Does |
|---|---|
| `dvc repro` | Runs what has changed, and registers the model as `models:/{name}@challenger` |
| `widedeep report` | Prints its metrics; the plots are in `reports/plots` |
| `widedeep predict model FILE` | Scores a file |
| `dvc exp run -S model.dropout=0.3` | Tries another setting |
| `widedeep train -m sweep=default` | Searches for better settings, which `widedeep adopt` writes into `conf/` |
| `widedeep ui` | Compares runs in MLflow |
| `widedeep promote` | Makes the challenger the champion, if it passes the checks in `conf/promotion` |
| `widedeep serve models:/{name}@champion` | Answers HTTP requests |

| File | Says |
|---|---|
| `conf/data/{name}.yaml` | Where the data is, what its columns hold, the label and the split |
| `conf/features/{name}.yaml` | How the columns reach the wide and the deep side |
| `conf/model/`, `conf/training/` | The network and its training |

For new data, replace the files in `data/raw` and run `dvc repro`. Git holds only their digests: to share the data
and the models, run `dvc remote add --default store URL` and `dvc push`.
"""


def template_folder() -> Path:
    """The folder with the files to copy: `files` beside this module in a wheel, or the root of a source checkout."""
    packed = Path(__file__).with_name("files")
    return packed if packed.is_dir() else Path(__file__).parents[3]


def project_files(plan: Plan) -> dict[str, str]:
    """The text of each file, by its path in the project."""
    folder, name = template_folder(), plan.settings["name"]
    shared = [path.relative_to(folder) for path in sorted((folder / "conf").rglob("*.yaml"))]
    names = [*_COPIED, *(path.as_posix() for path in shared if path.parts[1] not in _WRITTEN_GROUPS)]
    files = {path: (folder / path).read_text(encoding="utf-8") for path in names}

    def change(path: str, changes: Mapping[str, Any]) -> None:
        files[path] = editing.rewrite(files[path], merged(editing.load(files[path]), changes))

    defaults = editing.load(files["conf/config.yaml"])["defaults"]
    for entry in defaults:
        for group, option in entry.items() if isinstance(entry, dict) else ():
            if group in _WRITTEN_GROUPS:
                entry[group] = name
            elif group in plan.settings:
                change(f"conf/{group}/{option}.yaml", escaped(plan.settings[group]))
    change("conf/config.yaml", {"defaults": defaults, "name": name, "seed": plan.config.seed})

    # Adam's useful rates lie below those of the template's own optimizer.
    if plan.config.model.deep_optimizer.name == "adam":
        rates = {"model.deep_optimizer.learning_rate": {"search": "tag(log, interval(0.0003, 0.02))"}}
        change("conf/sweep/default.yaml", {"hydra": {"sweeper": {"params": rates}}})

    split = plan.settings["data"]["split"]
    times = [split["column"]] if split["by"] == "time" else [c.name for c in plan.columns if c.is_timestamp]
    if times:
        change("experiments/daily.yaml", escaped({"data": {"split": {"column": times[0]}}}))
    files[".gitignore"] = re.sub(r"(?m)^/data/splits$", "/data/raw\n\\g<0>", files[".gitignore"])
    files[f"conf/data/{name}.yaml"] = data_yaml(plan)
    files[f"conf/features/{name}.yaml"] = features_yaml(plan)
    return files | {"README.md": _README.format(name=name)}
