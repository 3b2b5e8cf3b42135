"""`./run bench [NAME ...]`. docs/performance.md says what each measures."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

NAMES = (
    *("small", "aws", "large", "monorepo", "local"),
    *("reads", "scale", "search", "memory", "masking", "workers"),
)

chosen, missed = sys.argv[1:] or NAMES, False
if unknown := [name for name in chosen if name not in NAMES]:
    sys.exit(f"There is no benchmark {unknown[0]}. Choose from: {', '.join(NAMES)}.")
print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
for name in chosen:
    with tempfile.TemporaryDirectory(prefix="takosumi-bench-") as folder:
        for figure in importlib.import_module(f"benchmarks.{name}").measure(Path(folder)):
            print(figure, flush=True)
            missed |= figure.is_missed
sys.exit(missed)
