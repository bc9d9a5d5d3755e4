"""An ensemble's checkpoint: the finished members, and a snapshot of each that is under way."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING

from ranvier.auto.members import Bookmark, Member
from ranvier.network import Parameters
from ranvier.training.checkpoint import Checkpointer
from ranvier.training.state import Snapshot

if TYPE_CHECKING:
    from ranvier.auto.crew import Job


class Ledger:
    """Members leave snapshots at their pauses and never wait. The thread of `fit` writes them."""

    def __init__(self, checkpointer: Checkpointer) -> None:
        self.checkpointer = checkpointer
        self._snapshots = dict(checkpointer.saved)
        self._bookmarks: dict[Job, Bookmark] = {}
        self._asked: list[Job] | None = None

    def finished(self, job: Job, parameters: Parameters) -> Member | None:
        """The member, if an earlier attempt finished it. Its weights go into `parameters`."""
        saved = self.checkpointer.saved.get(f"member {_name(job)}")
        if saved is None:
            return None
        parameters.flat[:] = saved["parameters"]
        return replace(Member(**saved), parameters=parameters)

    def bookmark(self, job: Job) -> Bookmark:
        """For a member that is about to train."""
        bookmark = self._bookmarks[job] = Bookmark(self.checkpointer.saved.get(_name(job)))
        return bookmark

    def tend(self, members: Mapping[Job, Member]) -> None:
        """To be called often. A save that is due waits until each member has paused or ended."""
        if self._asked is None and self.checkpointer.is_due():
            self._asked = list(self._bookmarks)
            for job in self._asked:
                self._bookmarks[job].is_wanted = True
        if self._asked is not None and not any(
            self._bookmarks[job].is_wanted and job not in members for job in self._asked
        ):
            self._asked = None
            self.save(members)

    def save(self, members: Mapping[Job, Member], finished: bool = False) -> None:
        def take() -> dict[str, Snapshot]:
            for job, bookmark in list(self._bookmarks.items()):
                if bookmark.snapshot:
                    self._snapshots[_name(job)] = bookmark.snapshot
            for job, member in list(members.items()):
                self._snapshots.pop(_name(job), None)
                self._bookmarks.pop(job, None)
                values = {field.name: getattr(member, field.name) for field in fields(member)}
                values["parameters"] = member.parameters.flat
                self._snapshots[f"member {_name(job)}"] = values
            return self._snapshots

        self.checkpointer.save(take, finished)


def _name(job: Job) -> str:
    return f"{job.design} {job.fold} {job.share}"
