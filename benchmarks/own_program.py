"""How long the first sample of the guide to dynamic programs takes in a fresh process."""

import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.timing import Times, machine

GUIDE, REPEATS = Path(__file__).parents[1] / "docs/guides/dynamic-programs.md", 15


def main() -> None:
    sample = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[0]
    code = sample[: sample.index("predicted =")]  # the imports, the data and the fit
    environment, seconds = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}, []
    for _ in range(REPEATS):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        seconds.append(time.perf_counter() - began)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) / REPEATS
    print(f"{machine()}\n{Times(seconds)} s; mean CPU time {used:.1f} s")


if __name__ == "__main__":
    main()
