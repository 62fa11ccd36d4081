"""A campaign's graph of tasks that do nothing: `ours MEMBERS`, or `stock MEMBERS WORKERS FILE`.

There are as many members as stats steps, one tolerance and one check.
"""

import sys
from multiprocessing import Process
from pathlib import Path


def ours(members: int) -> None:
    from probworks.db.connection import connected
    from probworks.db.task import count_states
    from probworks.launcher.definition import Build, Definition
    from probworks.launcher.serving import see_out
    from probworks.launcher.submit import submit
    from probworks.tasks.check import Check, Experiment
    from probworks.tasks.step import Step, idle

    class Idle(Check):
        def plan(self, experiment: Experiment) -> list[Step]:
            stats = [
                Step(f"member-{n}/stats", idle, needs={"run": [Step(f"member-{n}/run", idle)]})
                for n in range(members)
            ]
            tolerance = Step("tolerance", idle, needs={"members": stats})
            return [Step("check", idle, needs={"tolerance": [tolerance]}, build="b")]

    definition = Definition(name="idle", builds={"b": Build()})
    definition = definition.model_copy(update={"checks": {"idle": Idle()}})
    with connected() as database:
        campaign = submit(database, definition, Path("idle.yaml"))
        see_out(None, campaign, poll=None, report=lambda *_: None)
        assert count_states(database, campaign["_id"]) == {"COMPLETED": 2 * members + 2}


def stock(members: int, workers: int, file: str) -> None:
    from fireworks import Firework, LaunchPad, PyTask, Workflow
    from fireworks.core.rocket_launcher import rapidfire

    def task(parents: list[Firework]) -> Firework:
        return Firework(PyTask(func="os.getpid"), parents=parents)

    def launch() -> None:
        rapidfire(LaunchPad.from_file(file), m_dir=str(folder), sleep_time=1, strm_lvl="ERROR")

    runs = [task([]) for _ in range(members)]
    stats = [task([run]) for run in runs]
    tolerance = task(stats)
    launchpad = LaunchPad.from_file(file)
    launchpad.reset("", require_password=False, max_reset_wo_password=10**6)
    launchpad.add_wf(Workflow([*runs, *stats, tolerance, task([tolerance])]))
    folder = Path("stock").absolute()
    folder.mkdir(exist_ok=True)
    processes = [Process(target=launch) for _ in range(workers)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert len(launchpad.get_fw_ids({"state": "COMPLETED"})) == 2 * members + 2


if __name__ == "__main__":
    if sys.argv[1] == "ours":
        ours(int(sys.argv[2]))
    else:
        stock(int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
