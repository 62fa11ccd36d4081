"""A private SLURM on the loopback interface: a controller and three nodes, all on this machine.

`python -m tests.cluster FOLDER` keeps one up until it is interrupted, for trying things by hand.
"""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

NODES = ("n1", "n2", "n3")
_SEARCH = f"{os.environ['PATH']}:/usr/sbin"
_CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock,cred_expire=30
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool/%n
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
KillWait=2
ReturnToService=2
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs={cpus} RealMemory=64000
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs={cpus} RealMemory=64000
NodeName=n3 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[3]} CPUs={cpus} RealMemory=64000
PartitionName=compute Nodes=n1,n2 Default=YES MaxTime=60
PartitionName=post Nodes=n3 MaxTime=10
"""


def missing_programs():
    needed = ("munged", "slurmctld", "slurmd", "sbatch")
    return [name for name in needed if not shutil.which(name, path=_SEARCH)]


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def until(condition, seconds=120, step=0.05):
    """Give the first true value of `condition()`. The limit keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(step)
    return value


class Cluster:
    """The partitions are `compute` (n1, n2; the default) and `post` (n3)."""

    def __init__(self, folder, cpus=2, **settings):
        self.folder = Path(folder)
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self.daemons = {}
        for name in ("state", *(f"spool/{node}" for node in NODES)):
            (self.folder / name).mkdir(parents=True)
        self.folder.chmod(0o755)
        (self.folder / "munge.key").touch(0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        host, user = socket.gethostname().partition(".")[0], getpass.getuser()
        config = _CONFIG.format(
            host=host, user=user, folder=self.folder, ports=free_ports(4), cpus=cpus
        )
        more = "".join(f"{key}={value}\n" for key, value in settings.items())
        (self.folder / "slurm.conf").write_text(config + more)

    def __enter__(self):
        try:
            self.start("munge")
            until((self.folder / "munge.sock").exists)
            for name in ("controller", *NODES):
                self.start(name)
            self.await_nodes()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if "controller" in self.daemons and self.daemons["controller"].poll() is None:
            self.daemons["controller"].send_signal(signal.SIGCONT)
            self.clear()
        for name in reversed(list(self.daemons)):
            self.kill(name)

    def start(self, name):
        """Start "munge", the "controller" or a node's daemon."""
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        munge = [
            "munged",
            "-F",
            "-f",
            *(f"--{o}={self.folder}/munge.{e}" for o, e in files.items()),
        ]
        commands = {"munge": munge, "controller": ["slurmctld", "-D", "-i"]}
        program, *arguments = commands.get(name, ["slurmd", "-D", "-N", name])
        with (self.folder / f"{name}.log").open("a") as log:
            self.daemons[name] = subprocess.Popen(
                [shutil.which(program, path=_SEARCH), *arguments],
                env={**os.environ, **self.env},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def kill(self, name, number=signal.SIGKILL):
        self.daemons[name].send_signal(number)
        self.daemons[name].wait()

    def ask(self, *command):
        done = subprocess.run(
            command, env={**os.environ, **self.env}, capture_output=True, text=True, cwd=self.folder
        )
        return done.stdout

    def await_nodes(self):
        def up():
            states = self.ask("sinfo", "-hN", "-o%t").split()
            return sum(state in ("idle", "mix", "alloc") for state in states) == len(NODES)

        until(up)

    def jobs(self, states="PENDING,RUNNING,COMPLETING", field="%i"):
        return self.ask("squeue", "-hr", f"--states={states}", f"--format={field}").splitlines()

    def set_node(self, node, state):
        self.ask("scontrol", "update", f"nodename={node}", f"state={state}", "reason=test")

    def clear(self):
        """Cancel every job, and give those that run a moment to end."""
        if jobs := self.jobs():
            self.ask("scancel", *jobs)
            deadline = time.monotonic() + 10
            while self.jobs() and time.monotonic() < deadline:
                time.sleep(0.1)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Cluster(Path(sys.argv[1]).absolute()) as cluster:
        print(f"export SLURM_CONF={cluster.env['SLURM_CONF']}", flush=True)
        signal.pause()
