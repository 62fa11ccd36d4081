"""What SLURM says at one poll. However many jobs there are, each question is asked once."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from . import slurm
from .slurm import Job, NoAnswerError, Node

T = TypeVar("T")


class Snapshot:
    """Questions are put when first needed. An answer of None means that SLURM gave none."""

    def __init__(self, before: "Snapshot | None" = None) -> None:
        self._answers: dict[tuple[str, str], Any] = {}
        self._forgotten: dict[str, set[str]] = defaultdict(set)
        self._to_look_up: dict[str, set[str]] = before._forgotten if before else {}
        self._array_sizes: dict[str, int] = before._array_sizes if before else {}
        self._to_cancel: dict[str, set[str]] = defaultdict(set)
        self.trouble = ""

    def _once(self, question: str, cluster: str, ask: Callable[[], T]) -> T | None:
        if (question, cluster) not in self._answers:
            try:
                self._answers[question, cluster] = ask()
            except NoAnswerError as error:
                self._answers[question, cluster], self.trouble = None, str(error)
        answer: T | None = self._answers[question, cluster]
        return answer

    def jobs(self, cluster: str) -> dict[str, Job] | None:
        """Give the jobs by id, and by name with the element's index: `probworks-abc_4`."""

        def ask() -> dict[str, Job]:
            found = slurm.queue(cluster)
            by_name = {job.name + "".join(job.id.partition("_")[1:]): job for job in found}
            return by_name | {job.id: job for job in found}

        return self._once("jobs", cluster, ask)

    def fate(self, job: str, cluster: str) -> Job | None:
        """Give the accounting's word on a job that the last poll missed too."""
        self._forgotten[cluster].add(job)
        wanted = self._to_look_up.get(cluster, set())
        if job not in wanted:
            return None
        arrays = {name.partition("_")[0] for name in wanted}
        found = self._once(
            "fates", cluster, lambda: {j.id: j for j in slurm.fates(arrays, cluster)}
        )
        return (found or {}).get(job)

    def nodes(self, cluster: str, partition: str | None) -> list[Node]:
        found = self._once("nodes", cluster, lambda: slurm.nodes(cluster)) or []
        names = (partition or "").split(",")
        return [
            node for node in found if (node.partition in names if partition else node.is_default)
        ]

    def largest_array(self, cluster: str) -> int | None:
        if cluster not in self._array_sizes:
            size = self._once("config", cluster, lambda: slurm.largest_array(cluster))
            if size is None:
                return None
            self._array_sizes[cluster] = size
        return self._array_sizes[cluster]

    def cancel_later(self, job: str, cluster: str) -> None:
        self._to_cancel[cluster].add(job)

    def cancel_now(self) -> bool:
        """Cancel the jobs named so far. One that is missed finds its attempt fenced off."""
        wanted, self._to_cancel = self._to_cancel, defaultdict(set)
        try:
            for cluster, jobs in wanted.items():
                slurm.cancel(sorted(jobs), cluster)
        except NoAnswerError as error:
            self.trouble = str(error)
            return False
        return True
