"""A cluster on this machine: a login host and two nodes, with sshd and Slurm running.

Each host has its own network, host name, processes, /dev/shm and monotonic clock. The hosts share
the file system. They are joined by two networks: `admin` for everything, and `data` for Gloo.
"""

import contextlib
import os
import subprocess
from pathlib import Path

from harness import PATIENCE, Command, wait_until

LOGIN = "login"
NODES = ["node1", "node2"]
HOSTS = [LOGIN, *NODES]
NETWORKS = {"admin": "10.77.0", "data": "10.77.1"}
# Seconds added to each host's clock.
CLOCK_OFFSETS = {LOGIN: 0, "node1": 900_000, "node2": 7_000}

BOOT = """
hostname "$0"
ip link set lo up
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mkdir /run/sshd
mount --bind hosts /etc/hosts
mount --bind ssh_config /etc/ssh/ssh_config
[ ! -d ~/.ssh ] || mount -t tmpfs tmpfs ~/.ssh
echo booted
while :; do sleep 1000; done
"""

SLURM_CONF = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket={0}/munge.socket
StateSaveLocation={0}/state
SlurmdSpoolDir=/run/slurmd
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MpiDefault=none
ReturnToService=2
GresTypes=gpu
SchedulerParameters=bf_interval=1
NodeName=node[1-2] CPUs=2 Gres=gpu:a100:2
PartitionName=all Nodes=ALL Default=YES
"""


def address(host, network="admin"):
    return f"{NETWORKS[network]}.{HOSTS.index(host) + 1}"


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)
        self.inits = {}
        self.env = {
            "SLURM_CONF": str(self.folder / "slurm.conf"),
            "GLOO_SOCKET_IFNAME": "data",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_oob_tcp_if_include": "admin",
        }

    def boot(self):
        assert os.geteuid() == 0, (
            "sshd and Slurm need root: run this test through tests/e2e/as-root"
        )
        self.write_configuration()
        for host in HOSTS:
            self.boot_host(host)
        self.lay_cables()
        self.start_daemons()

    def write_configuration(self):
        for key in ("host_key", "user_key"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key]
            subprocess.run(keygen, cwd=self.folder, check=True)
        names = "".join(f"{address(host)} {host}\n" for host in HOSTS)
        files = {
            "hosts": f"127.0.0.1 localhost\n{names}",
            "known_hosts": "* " + (self.folder / "host_key.pub").read_text(),
            "ssh_config": "IdentityFile {0}/user_key\nUserKnownHostsFile {0}/known_hosts\n",
            "sshd_config": "HostKey {0}/host_key\nAuthorizedKeysFile {0}/user_key.pub\n"
            "StrictModes no\nUsePAM yes\nPidFile none\n",
            "slurm.conf": SLURM_CONF,
            # Slurm wants only that a GPU's file is a device.
            "gres.conf": "Name=gpu Type=a100 File=/dev/null\nName=gpu Type=a100 File=/dev/zero\n",
            "cgroup.conf": "CgroupPlugin=cgroup/v1\n",
            "munge.key": os.urandom(32).hex(),
        }
        for name, text in files.items():
            (self.folder / name).write_text(text.format(self.folder))
            (self.folder / name).chmod(0o600)

    def boot_host(self, host):
        offset = CLOCK_OFFSETS[host]
        spaces = ["--net", "--uts", "--ipc", "--mount-proc", "--pid", "--fork", "--kill-child"]
        clock = ["--time", "--monotonic", offset, "--boottime", offset]
        boot = Command(["unshare", *spaces, *clock, "sh", "-ec", BOOT, host], self.folder)
        self.enter_context(boot).wait_for_output("booted")
        self.inits[host] = Path(f"/proc/{boot.pid}/task/{boot.pid}/children").read_text().strip()

    def lay_cables(self):
        for network in NETWORKS:
            self.shell(LOGIN, f"ip link add {network} type bridge")
            for node in NODES:
                port = f"{node}-{network}"
                ends = [port, "netns", self.inits[LOGIN], "type", "veth", "peer", "name", network]
                subprocess.run(["ip", "link", "add", *ends, "netns", self.inits[node]], check=True)
                self.shell(LOGIN, f"ip link set {port} master {network} up")
            for host in HOSTS:
                self.shell(host, f"ip address add {address(host, network)}/24 dev {network}")
                self.shell(host, f"ip link set {network} up")

    def start_daemons(self):
        munge = [f"--{name}={self.folder}/munge.{name[:3]}" for name in ("key-file", "seed-file")]
        socket = self.folder / "munge.socket"
        daemon = ["munged", "--foreground", "--force", "--pid-file=/run/munge.pid"]
        self.enter_context(self.start(LOGIN, *daemon, *munge, f"--socket={socket}"))
        wait_until(socket.exists, "munge")
        self.enter_context(self.start(LOGIN, "slurmctld", "-D"))
        for node in NODES:
            sshd = ["/usr/sbin/sshd", "-D", "-e", "-f", self.folder / "sshd_config"]
            self.enter_context(self.start(node, *sshd)).wait_for_output("listening")
            self.enter_context(self.start(node, "slurmd", "-D"))
        self.wait_until_idle()

    def wait_until_idle(self):
        self.run(LOGIN, "scancel", "--user=root", "--signal=KILL")
        state = ["sinfo", "--noheader", "--format=%D %t"]
        wait_until(lambda: self.run(LOGIN, *state).stdout == "2 idle\n", "Slurm's nodes")

    def on(self, host, folder):
        return ["nsenter", "--target", self.inits[host], "--all", f"--wdns={folder}"]

    def start(self, host, *words, folder=None):
        folder = folder or self.folder
        return Command([*self.on(host, folder), *words], folder, self.env)

    def run(self, host, *words):
        return subprocess.run(
            [str(word) for word in (*self.on(host, self.folder), *words)],
            env={**os.environ, "GITHUB_ACTIONS": "false", **self.env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def shell(self, host, line):
        result = self.run(host, "sh", "-c", line)
        assert result.returncode == 0, result.stderr
        return result.stdout

    @contextlib.contextmanager
    def unplugged(self, node, *networks):
        """At the switch, so that the node itself notices nothing."""
        for network in networks:
            self.shell(LOGIN, f"ip link set {node}-{network} nomaster")
        try:
            yield
        finally:
            for network in networks:
                self.shell(LOGIN, f"ip link set {node}-{network} master {network}")
