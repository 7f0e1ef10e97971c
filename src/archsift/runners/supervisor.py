"""A small process that runs one training, and saves its outcome even if the search has died.

It reads an order from standard input and prints the outcome. A second supervisor of the same
trial waits for the first and prints its outcome: that is how a resumed search adopts a training.
"""

import contextlib
import importlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from io import BufferedReader
from pathlib import Path
from typing import IO, Any

from filelock import FileLock

from archsift.runners.job import SUPERVISOR_MARK, TRAINING_MARK
from archsift.runners.reports import ReportReader

OUTCOME_FILE = "outcome.json"
ORDER_FILE = "process.json"


def supervise(order: dict[str, Any], stdin: bytes) -> dict[str, Any]:
    folder, token = Path(order["folder"]), order["token"]
    with FileLock(folder / ".lock"):
        with contextlib.suppress(OSError, ValueError, KeyError):
            saved = json.loads((folder / OUTCOME_FILE).read_text())
            if saved["arguments"] == order["arguments"]:
                return saved[token]
        if (folder / ORDER_FILE).exists():
            _end_training(token)  # left by a supervisor that was killed
        (folder / ORDER_FILE).write_text(json.dumps({k: order[k] for k in ("arguments", "gpu")}))
        outcome = _train(order, stdin)
        # On a full disk the search still gets the outcome, from standard output.
        with contextlib.suppress(OSError), (folder / OUTCOME_FILE).open("w") as file:
            json.dump({"arguments": order["arguments"], token: outcome}, file)
            file.flush()
            os.fsync(file.fileno())
        return outcome


def _train(order: dict[str, Any], stdin: bytes) -> dict[str, Any]:
    environment = os.environ | order["environment"] | {TRAINING_MARK: order["token"]}
    del environment[SUPERVISOR_MARK]
    result_file = order["result_file"] and Path(order["folder"], order["result_file"])
    if result_file:
        result_file.unlink(missing_ok=True)
    reader, pump, pipe = ReportReader(), None, subprocess.PIPE
    with Path(order["log"]).open("ab", buffering=0) as log:
        try:
            process = subprocess.Popen(
                order["arguments"],
                env=environment,
                stdin=pipe,
                stdout=pipe,
                stderr=subprocess.STDOUT,
            )
            _in_background(_send, process.stdin, stdin)
            pump = _in_background(_pump, process.stdout, log, reader)
            importlib.import_module("archsift.runners.processes")  # while the training runs
            code = process.wait(order["timeout"])
        except subprocess.TimeoutExpired:
            return {"failed": f"It ran past the timeout of {order['timeout']:g} seconds."}
        except OSError as error:
            return {"failed": f"The command could not start: {error}."}
        finally:
            _end_training(order["token"])
            if pump:
                pump.join(5)
    if code < 0:
        time.sleep(0.5)  # if the whole job is being ended, our own signal comes now
        return {"failed": f"It was ended by signal {-code} ({signal.strsignal(-code)})."}
    if code:
        return {"failed": f"It exited with code {code}."}
    if not result_file:
        return {"result": reader.finish()}
    return json.loads(result_file.read_text()) if result_file.exists() else {"result": None}


def _end_training(token: str) -> None:
    from archsift.runners.processes import end_marked

    end_marked(TRAINING_MARK, [token])


def _send(pipe: IO[bytes], data: bytes) -> None:
    with contextlib.suppress(OSError), pipe:
        pipe.write(data)


def _pump(pipe: BufferedReader, log: IO[bytes], reader: ReportReader) -> None:
    while chunk := pipe.read1(2**16):
        reader.feed(chunk)
        with contextlib.suppress(OSError, ValueError):
            log.write(chunk)


def _in_background(target: Any, *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second signal must not cut the cleanup short
    sys.exit(1)


def _leave_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    signal.signal(signal.SIGTERM, _leave)
    order = json.loads(sys.stdin.buffer.readline())
    stdin = sys.stdin.buffer.read(order["stdin_size"])
    if len(stdin) == order["stdin_size"]:
        if order["leaves_with_parent"]:
            _in_background(_leave_with_parent)
        try:
            print(json.dumps(supervise(order, stdin)), flush=True)
        except OSError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
