"""A Debian machine with Docker Engine, under qemu's software emulation.

It has no network beyond itself. The one way in is SSH, from a port on the host's loopback.
"""

import shlex
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.redis import free_port
from . import debian
from .cache import cached, run, write

SUITE = "trixie"
ADDRESS = "10.0.2.15"
PACKAGES = (
    *("linux-image-cloud-amd64", "systemd-sysv", "udev", "dbus", "kmod", "openssh-server"),
    *("docker.io", "docker-cli", "docker-buildx", "docker-compose", "iptables"),
    *("containernetworking-plugins", "nftables", "conntrack", "catatonit", "socat"),
    *("nginx", "dnsmasq-base", "ca-certificates", "curl", "iproute2", "procps", "redis-tools"),
)
FILES = {
    "etc/hostname": "machine\n",
    "etc/hosts": f"127.0.0.1 localhost\n{ADDRESS} machine\n",
    "etc/ssh/sshd_config.d/forwards.conf": "GatewayPorts clientspecified\n",
    "etc/systemd/network/eth0.network": "[Match]\nName=eth0\n[Network]\nIPv6AcceptRA=no\n"
    f"Address={ADDRESS}/24\nGateway=10.0.2.2\n",
}
SERVICES = """
systemctl enable systemd-networkd
systemctl disable nginx docker.service containerd  # Docker starts when its socket is first used.
systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer
systemctl mask getty.target systemd-networkd-wait-online
"""
KERNEL_OPTIONS = (
    *("root=/dev/vda", "rw", "console=ttyS0", "quiet", "net.ifnames=0"),
    # For speed. With the same addresses in each process, qemu translates a library only once.
    *("norandmaps", "mitigations=off", "init_on_alloc=0", "tsc=reliable"),
)


def system():
    """Returns the folder of the machine's disk, kernel and SSH key."""

    def make(folder):
        root = folder / "root"
        debian.install(root, SUITE, PACKAGES)
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", folder / "key")
        write(root, {**FILES, "root/.ssh/authorized_keys": (folder / "key.pub").read_text()})
        debian.inside(root, SERVICES)
        for name in "vmlinuz", "initrd.img":
            shutil.copy(root / name, folder / name)
        make_disk(root, folder / "disk.raw", "30G")
        run("qemu-img", "convert", "-O", "qcow2", folder / "disk.raw", folder / "disk.qcow2")
        (folder / "disk.raw").unlink()
        shutil.rmtree(root)

    return cached("system", (SUITE, PACKAGES, FILES, SERVICES), make)


def make_disk(folder, disk, size):
    run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-d", folder, disk, size)


def overlay(disk, base=None):
    """Makes a disk that starts as `base`, or as the plain system, and stores only its changes."""
    base = base or system() / "disk.qcow2"
    run("qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", base, disk)
    return disk


class Machine:
    def __init__(self, folder, port):
        options = {
            "IdentityFile": system() / "key",
            "IdentitiesOnly": "yes",
            "BatchMode": "yes",
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": "/dev/null",
            "LogLevel": "error",
            "ConnectTimeout": 60,
            "ControlMaster": "auto",
            "ControlPath": folder / "ssh",
            "ControlPersist": "yes",
        }
        flags = [f"-o{name}={value}" for name, value in options.items()]
        self.ssh = "ssh", "-F", "none", "-p", str(port), *flags, "root@127.0.0.1"

    def attempt(self, script, *, stdin="", timeout=1800):
        """Runs a bash script as root, which stops at its first failure. Returns the process."""
        command = *self.ssh, shlex.join(["bash", "-eo", "pipefail", "-c", script])
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=timeout)

    def run(self, script, **options):
        """Runs a script that must succeed, and returns its output."""
        done = self.attempt(script, **options)
        assert done.returncode == 0, f"{script}\n{done.stdout[-6000:]}{done.stderr[-6000:]}"
        return done.stdout

    def write(self, path, text):
        self.run(f"mkdir -p {Path(path).parent} && cat > {path}", stdin=text)

    def download(self, script, path):
        """Stores a script's output in a file of the host."""
        with path.open("wb") as file:
            subprocess.run([*self.ssh, script], stdin=subprocess.DEVNULL, stdout=file, check=True)

    def forward_in(self, port, outside=None):
        """Returns a port on the host's loopback that leads to this port of the machine."""
        outside = outside or free_port()
        run(*self.ssh, "-O", "forward", "-L", f"127.0.0.1:{outside}:127.0.0.1:{port}")
        return outside

    def forward_out(self, port):
        """Makes this port of the host's loopback answer on each address of the machine."""
        run(*self.ssh, "-O", "forward", "-R", f"0.0.0.0:{port}:127.0.0.1:{port}")


def until(check, what, *, seconds=1800, every=3):
    """Returns the first true result of `check()`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}"
        time.sleep(every)
    return result


@contextmanager
def booted(disk, shared=None, *, gigabytes=6):
    """Runs the machine on an overlay, and shuts it down cleanly, so that the disk can be kept.

    `shared` maps names to files or folders of the host. Copies of them are in /mnt, read-only.
    """
    with tempfile.TemporaryDirectory(prefix="machine-") as name:
        folder, port = Path(name), free_port()
        console = disk.with_suffix(".console")
        command = qemu(disk, shared_disk(shared or {}, folder), port, gigabytes, console)
        # The kernel ends qemu if this process dies.
        process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command])
        machine = Machine(folder, port)

        def is_up():
            assert process.poll() is None, f"qemu has stopped. See {console}"
            return machine.attempt("true").returncode == 0

        try:
            until(is_up, f"the machine to boot. See {console}")
            machine.run("mount -o ro /dev/vdb /mnt")
            try:
                yield machine
            finally:
                machine.attempt("systemctl poweroff")
                process.wait(600)
        finally:
            process.kill()
            process.wait()


def shared_disk(shared, folder):
    copies = folder / "shared"
    copies.mkdir()
    for name, path in shared.items():
        run("cp", "-RL", "--preserve=mode,timestamps", path, copies / name)
    make_disk(copies, folder / "shared.raw", "8G")
    shutil.rmtree(copies)
    return folder / "shared.raw"


def qemu(disk, shared, port, gigabytes, console):
    return (
        *("qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none"),
        *("-accel", "tcg,thread=multi,tb-size=1024", "-cpu", "Westmere", "-smp", "2"),
        *("-m", f"{gigabytes}G", "-device", "virtio-rng-pci", "-serial", f"file:{console}"),
        *("-kernel", system() / "vmlinuz", "-initrd", system() / "initrd.img"),
        *("-append", " ".join(KERNEL_OPTIONS)),
        *("-drive", f"file={disk},if=virtio,format=qcow2,cache=unsafe"),
        *("-drive", f"file={shared},if=virtio,format=raw,readonly=on"),
        *("-nic", f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
    )
