"""A parent run with a child for each trial of a study, or each job of a grid."""

from collections.abc import Mapping
from dataclasses import dataclass

from widedeep.tracking import tags
from widedeep.tracking.run_queries import RunSummary, list_children, list_runs
from widedeep.tracking.runs import ALGORITHM, Run
from widedeep.tracking.store import Store


@dataclass(frozen=True)
class Group:
    parent: Run
    experiment: str
    name: str

    @classmethod
    def open(cls, store: Store, experiment: str, name: str, identity: str) -> "Group":
        """The group with that `identity`, which is made if the store lacks it. A name may be used again later."""
        with store.lock("groups"):
            found = list_runs(store, query=f"tags.`{tags.STUDY_ID}` = '{identity}'")
            if not found:
                labels = {tags.STUDY: name, tags.STUDY_ID: identity}
                parent = Run.start(store, experiment, name=name, tags=labels)
                parent.log_parameters({ALGORITHM: "sweep"})
                return cls(parent, experiment, name)
        parent = Run(store, found[-1].id)
        parent.set_status("RUNNING")
        return cls(parent, store.client.get_experiment(found[-1].experiment_id).name, name)

    def start_child(self, number: int, name: str, labels: Mapping[str, object]) -> Run:
        labels = {tags.PARENT_RUN: self.parent.id, tags.TRIAL: number, **labels}
        return Run.start(self.parent.store, self.experiment, name=name, tags=labels)

    def children(self) -> list[RunSummary]:
        """The runs of the trials, in the order of their numbers."""
        found = [run for run in list_children(self.parent.store, self.parent.id) if tags.TRIAL in run.tags]
        return sorted(found, key=lambda run: run.number)

    def end_child(self, child: RunSummary, status: str, reason: str | None = None) -> None:
        """Close the run of a trial whose own process couldn't."""
        run = Run(self.parent.store, child.id)
        run.set_tags({tags.ERROR: reason})
        run.set_status(status)
