"""A stand-in for Slurm's commands, and a real Slurm of one node on loopback."""

import contextlib
import getpass
import os
import secrets
import socket
import subprocess
import sys
from pathlib import Path

from scripts import wait_until

PROGRAMS = ("munged", "slurmctld", "slurmd", "srun", "scancel", "sinfo", "squeue")
# Like the real one, it passes on only the standard streams, and answers SIGTERM with SIGKILL.
# The files `queued`, `refused` and `notice` in the working folder say what the cluster does.
SRUN = """
import os, signal, subprocess, sys, time
start, job = sys.argv.index("bash"), str(os.getpid())
print(*sys.argv[1:start], file=open("sruns", "a"), flush=True)
if os.path.exists("refused"):
    sys.exit("srun: error: Unable to allocate resources: Job violates accounting/QOS policy")
if os.path.exists("queued"):
    print(f"srun: job {job} queued and waiting for resources", file=sys.stderr, flush=True)
while os.path.exists("queued"):
    time.sleep(0.01)
ids = {"SLURM_JOB_ID": os.environ.get("SLURM_JOB_ID", job), "SLURM_PROCID": "0"}
ids["SLURM_STEP_ID"] = job if "SLURM_JOB_ID" in os.environ else "0"
step = "{SLURM_JOB_ID}.{SLURM_STEP_ID}".format(**ids)
signal.signal(signal.SIGTERM, lambda *_: os.killpg(0, signal.SIGKILL))
signal.signal(signal.SIGUSR1, lambda *_: task.terminate())
task = subprocess.Popen(sys.argv[start:], env=os.environ | ids)
code = task.wait()
if os.path.exists("notice"):
    print(open("notice").read().format(step=step), file=sys.stderr)
sys.exit(128 - code if code < 0 else code)
"""
SCANCEL = """#!/bin/sh
echo "$@" >> scancels
[ "$1" != --signal=TERM ] || kill -USR1 "${2#*.}"
"""
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherParams=OverMemoryKill
JobAcctGatherFrequency=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=2000
PartitionName=main Nodes={host} Default=YES
"""


def write_stand_ins(folder):
    folder.mkdir()
    for name, code in {"srun": f"#!{sys.executable} -S{SRUN}", "scancel": SCANCEL}.items():
        (folder / name).write_text(code)
        (folder / name).chmod(0o755)


def can_stay_on_loopback():
    """Slurm's programs listen at the address that the machine's name has."""
    with contextlib.suppress(OSError):
        return socket.gethostbyname_ex(socket.gethostname())[2] == ["127.0.0.1"]
    return False


@contextlib.contextmanager
def real_slurm(folder):
    """Gives the value for SLURM_CONF. The folder's path must be short enough for a socket."""
    config, key = Path(folder, "slurm.conf"), Path(folder, "munge.key")
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = [server.getsockname()[1] for server in (a, b)]
    host = socket.gethostname().partition(".")[0]
    config.write_text(CONFIG.format(host=host, ports=ports, user=getpass.getuser(), folder=folder))
    key.touch(0o600)
    key.write_bytes(secrets.token_bytes(128))
    environment = os.environ | {"SLURM_CONF": str(config)}

    def ask(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True).stdout

    with contextlib.ExitStack() as daemons:

        def start(*command):
            daemon = daemons.enter_context(subprocess.Popen(command, env=environment))
            daemons.callback(daemon.terminate)

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until(Path(folder, "munge.socket").exists, 30)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_until(lambda: ask("sinfo", "-h", "-o", "%t") == "idle\n", 30)
        try:
            yield str(config)
        finally:
            ask("scancel", "--partition=main")
            wait_until(lambda: not ask("squeue", "-h"), 60)
