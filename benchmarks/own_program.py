"""How long the first sample of the guide to dynamic programs takes in a fresh process."""

import os
import re
import statistics
from pathlib import Path

from benchmarks.processes import run
from benchmarks.timing import Times, machine

GUIDE, REPEATS = Path(__file__).parents[1] / "docs/guides/dynamic-programs.md", 15


def main() -> None:
    sample = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[0]
    code = sample[: sample.index("predicted =")]  # the imports, the data and the fit
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    runs = [run(["-c", code], environment) for _ in range(REPEATS)]
    used = statistics.mean(one.cpu_seconds for one in runs)
    print(f"{machine()}\n{Times([one.seconds for one in runs])} s; mean CPU time {used:.1f} s")


if __name__ == "__main__":
    main()
