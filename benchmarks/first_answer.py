"""How soon a fresh process gives a small model's first answer, beside one that only imports NumPy.

The processes take turns. Their bytecode is compiled beforehand, as it is in an installed package.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TARGET = 3  # times the import of NumPy

# For each task: a training file, and its model's first input in Python.
TASKS = {
    "tag": ("the D\ncat N\n\nthe D\ndog N\n", ["the", "cat"]),
    "classify": ("1 1:1\n2 2:1\n", {"1": 1.0}),
    "rank": ("1 qid:1 1:1\n0 qid:1 2:1\n", [{"1": 1.0}]),
}
FIRST_ANSWER = "import sys, ssvmjax; ssvmjax.TrainedModel.load(sys.argv[1]).predict([{!r}])"

# A child's peak memory starts from its parent's, so a small process stands between.
LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.executable, sys.argv[1:], os.environ), 0)
print(time.perf_counter() - began, usage.ru_maxrss)
sys.exit(status != 0)
"""


def run(arguments: list[object], environment: dict[str, str]) -> tuple[float, float]:
    """The seconds and the peak megabytes of a Python process."""
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    seconds, peak = subprocess.check_output(command, env=environment).split()[-2:]
    return float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def list_commands(folder: Path) -> dict[str, list[object]]:
    """Train a model for each task, and name the processes that apply it."""
    commands: dict[str, list[object]] = {"import numpy": ["-c", "import numpy"]}
    for task, (content, first) in TASKS.items():
        data, model = folder / f"{task}.txt", folder / f"{task}.model"
        data.write_text(content)
        training = ["-m", "ssvmjax", "train", task, data, "-o", model, "--lam", "0.1"]
        subprocess.run([sys.executable, *training], check=True)
        commands[f"{task}, in Python"] = ["-c", FIRST_ANSWER.format(first), model]
        commands[f"{task}, `ssvmjax predict`"] = ["-m", "ssvmjax", "predict", model, data]
    return commands


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=21, help="of each process")
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as folder:
        commands = list_commands(Path(folder))
        environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        rounds = [[run(c, environment) for c in commands.values()] for _ in range(1 + repeats)]
    medians = [
        [statistics.median(values) for values in zip(*runs, strict=True)]
        for runs in zip(*rounds[1:], strict=True)  # the first round compiles the bytecode
    ]
    print(f"| process | seconds | times NumPy's (target: {TARGET}) | peak MB |\n|---|---|---|---|")
    for name, (seconds, megabytes) in zip(commands, medians, strict=True):
        print(f"| {name} | {seconds:.3f} | {seconds / medians[0][0]:.2f} | {megabytes:.0f} |")

    from benchmarks.timing import machine  # late, as it imports JAX

    print(machine())


if __name__ == "__main__":
    main()
