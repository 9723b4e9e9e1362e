"""usage: launch.py INSTALLED GATEWAY DYNAMO. Runs LocalStack and dynalite in this folder, on those two addresses."""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

SIOCSIFFLAGS = 0x8914
IFF_UP = 1

# LocalStack's Kinesis child has no setting for the address that it listens on, and leaves our process group.
NODE_PRELOAD = """
const parent = process.ppid;
setInterval(() => process.ppid == parent && parent != 1 || process.exit(), 200).unref();
const server = require('net').Server.prototype, listen = server.listen;
server.listen = function (port, ...rest) {
  return listen.call(this, {port: port.port ?? port, host: '127.0.0.1'}, rest.find(x => typeof x == 'function'));
};
"""

# SQS holds back what lies behind a message in flight. LocalStack opens a FIFO group as soon as any message of it is
# given back, so two polls can share one group. Here the group opens with the last.
MENDED_LOCALSTACK = """
from localstack.runtime.main import main
from localstack.services.sqs.models import FifoQueue

def put_message(queue, message, put_and_open=FifoQueue._put_message):
    with queue.mutex:
        group = message.message_group_id
        if message.receive_count and any(other.message_group_id == group for other in queue.inflight):
            queue.get_message_group(group).push(message)
        else:
            put_and_open(queue, message)

FifoQueue._put_message = put_message
main()
"""


def main() -> None:
    installed, gateway, dynamo = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
    if can_isolate():
        # A socket stays in the namespace that it was made in, so these are the only ways in.
        doors = [socket.create_server(("127.0.0.1", port(address)), backlog=1024) for address in (gateway, dynamo)]
        isolate()
        for door in doors:
            threading.Thread(target=relay, args=(door,), daemon=True).start()
    else:
        print("no network namespaces here: LocalStack shares the host's network", flush=True)

    here = Path.cwd()
    (here / "tmp").mkdir()
    (here / "fs/var/lib/localstack").mkdir(parents=True)
    (here / "fs/var/lib/localstack/lib").symlink_to(installed / "lib")
    (here / "preload.cjs").write_text(NODE_PRELOAD)
    environment = settings(installed, here, gateway)
    dynalite = ["node", str(installed / "dynalite/node_modules/dynalite/cli.js"), "--host", "127.0.0.1"]
    subprocess.Popen([*dynalite, "--port", str(port(dynamo)), "--createTableMs", "0"], env=environment)
    subprocess.Popen([sys.executable, "-c", MENDED_LOCALSTACK], env=environment)
    os.wait()
    sys.exit("LocalStack or dynalite has ended")


def settings(installed: Path, here: Path, gateway: str) -> dict[str, str]:
    """The whole environment: nothing is inherited that could undo these."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(here),
        "XDG_CACHE_HOME": str(installed / "cache"),
        "PYTHONUNBUFFERED": "1",
        # Otherwise, in a container, it writes to system folders, deletes one in /tmp and pings bridge addresses.
        "OVERRIDE_IN_DOCKER": "0",
        "CLEAR_TMP_FOLDER": "0",
        "TMPDIR": str(here / "tmp"),
        "FILESYSTEM_ROOT": str(here / "fs"),
        "DOCKER_BRIDGE_IP": "127.0.0.1",
        "DOCKER_HOST": f"unix://{here}/none.sock",
        # Its default server listens on every address, whatever it is told.
        "GATEWAY_SERVER": "hypercorn",
        "GATEWAY_LISTEN": gateway,
        "LOCALSTACK_HOST": gateway,
        "NODE_OPTIONS": f'--require "{here}/preload.cjs"',
        # No telemetry, downloads or DNS server.
        "DISABLE_EVENTS": "1",
        "SKIP_SSL_CERT_DOWNLOAD": "1",
        "SKIP_INFRA_DOWNLOADS": "1",
        "DNS_ADDRESS": "0",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "SERVICES": "sqs,kinesis,s3",
        "EAGER_SERVICE_LOADING": "1",
        "SQS_ENDPOINT_STRATEGY": "path",
        "SQS_DISABLE_CLOUDWATCH_METRICS": "1",
        "KINESIS_PERSISTENCE": "0",
        "KINESIS_LATENCY": "50",
        "KINESIS_MOCK_LOG_LEVEL": "WARN",
    }


def port(address: str) -> int:
    return int(address.rpartition(":")[2])


def can_isolate() -> bool:
    """Tries it in a child, as there is no way back from a namespace that proves useless."""
    child = os.fork()
    if child == 0:
        with contextlib.suppress(OSError, AttributeError):
            isolate()
            os._exit(0)
        os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def isolate() -> None:
    """Moves this process to a network that has only loopback."""
    user, group = os.getuid(), os.getgid()
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNET)
    for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
        Path("/proc/self", name).write_text(text)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def relay(door: socket.socket) -> None:
    """Joins each connection from outside to the same address inside."""
    while True:
        threading.Thread(target=join, args=(door.accept()[0], door.getsockname()), daemon=True).start()


def join(outside: socket.socket, address: tuple[str, int]) -> None:
    with contextlib.suppress(OSError), outside, socket.create_connection(address) as inside:
        replies = threading.Thread(target=copy, args=(inside, outside), daemon=True)
        replies.start()
        copy(outside, inside)
        replies.join()


def copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    main()
