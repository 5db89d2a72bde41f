"""Registered versions, as the gate reads them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from widedeep.artifact.folder import ModelFolder
from widedeep.config.project import Project
from widedeep.experiment.lineage import find_splits, seen_rows_of, source_files_of
from widedeep.promotion.rows import Rows, SplitRows, types_of
from widedeep.support.errors import InputError
from widedeep.tracking import tags
from widedeep.tracking.locating import download_model, resolve_version
from widedeep.tracking.store import Store


@dataclass(frozen=True)
class Version:
    store: Store
    number: str
    run_id: str | None
    test_digest: str | None
    model: ModelFolder

    @classmethod
    def load(cls, store: Store, project: Project, name: str, number: str) -> "Version":
        """Refuses a version whose files are missing, damaged or from a newer format."""
        found = store.client.get_model_version(name, number)
        try:
            model = download_model(store, project, found.source)
        except InputError as error:
            raise InputError(f"Version {number} of {name} can't be loaded. {error}") from None
        return cls(store, number, found.run_id, found.tags.get(tags.split_digest("test")), model)

    def test_rows(self, project: Project, scratch: Path) -> SplitRows:
        files = source_files_of(self.store, self.run_id, scratch)
        splits = find_splits(project, self.model, self.test_digest, files, scratch)
        if splits and splits.rows("test"):
            return SplitRows(splits, self.model.config.data, files, project.root, scratch)
        way_out = "Give labelled rows with --data FILE"
        if splits or not self.test_digest:
            raise InputError(f"Version {self.number} has no test split. {way_out}.")
        commit = self.model.record.git_commit
        raise InputError(
            f"The test split of version {self.number} is not here, and its source files are changed or gone. "
            f"{way_out}, or restore its data with dvc pull" + (f" (it is from commit {commit[:8]})." if commit else ".")
        )

    def warnings_of_seen_rows(self, role: str, rows: Rows, scratch: Path) -> Iterator[str]:
        who = f"The {role}, version {self.number},"
        for seen in seen_rows_of(self.store, self.run_id, scratch):  # the one that tells rows apart best is first
            share = None
            with suppress(InputError):  # a file needn't have more than the model's inputs
                share = seen.share_of(rows.read(self.model, types_of(self.model, seen.columns)))
            if share is None:
                continue
            if share:
                amount = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
                effect = "Its figures may be too good." if share >= 0.01 else "So few can be equal by chance."
                if (split := self.model.config.data.split).by == "row" or split.max_together:
                    effect = "That says little, as it is split by row because its rows repeat."
                yield f"{who} may have trained on {amount} of these rows: it has seen rows with equal values. {effect}"
            elif not seen.is_complete:
                yield f"{who} may have trained on these rows: it is a warm start from a model with unknown rows."
            return
        yield f"{who} may have trained on these rows: there is no record of its own rows to compare them with."


def version_number(store: Store, name: str, reference: str) -> str:
    """`reference` is a number such as 3 or v3, `latest`, an alias, or a URI of one of them under this name."""
    if reference.startswith("models:/"):
        if not reference.startswith((f"models:/{name}/", f"models:/{name}@")):
            raise InputError(f"{reference} is no version of {name}. Give a number or an alias, and --name for another.")
        reference = reference[len(f"models:/{name}/") :]
    if reference.removeprefix("v").isdecimal():
        return resolve_version(store, name, version=str(int(reference.removeprefix("v"))))
    if reference == "latest":
        return resolve_version(store, name, version=reference)
    return resolve_version(store, name, alias=reference.removeprefix("@"))
