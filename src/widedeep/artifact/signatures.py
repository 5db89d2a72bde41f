"""The names of the SavedModel's inputs."""

import keyword
import re
from collections.abc import Mapping

from widedeep.config.data import InputType


def signature_names(inputs: Mapping[str, InputType]) -> dict[str, list[str]]:
    """For each raw input its tensor's name; for a list, those of its items and of its lengths.

    TensorFlow needs identifiers, so any other character becomes its code point: "Age (y)" is "Age_x20__x28_y_x29_".
    """
    taken: set[str] = set()

    def claim(wanted: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_]", lambda match: f"_x{ord(match[0]):x}_", wanted)
        name = name if name[:1].isalpha() and not keyword.iskeyword(name) and name != "self" else f"x_{name}"
        while name.lower() in taken:  # TensorFlow's node names ignore case
            name += "_"
        taken.add(name.lower())
        return name

    names = {name: [claim(name)] for name in sorted(inputs)}
    for name in names:
        if inputs[name].is_list:
            names[name].append(claim(f"{name}_lengths"))
    return names
