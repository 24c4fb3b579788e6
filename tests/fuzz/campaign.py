"""Runs one harness under atheris. `make fuzz` starts it with the sanitized extensions.

python -m fuzz.campaign frames|kernels FOLDER SECONDS SEED [libFuzzer's options]
"""

import importlib
import sys
from pathlib import Path

import atheris


def main(name, folder, seconds, seed, *options):
    with atheris.instrument_imports(include=["mpjpy"]):
        harness = importlib.import_module(f"fuzz.{name}")
    corpus = Path(folder, name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(harness.seeds()):
        (corpus / f"seed-{number}").write_bytes(data)
    arguments = [
        f"-max_total_time={max(int(seconds), 1)}",  # 0 would mean for ever
        f"-seed={seed}",
        f"-max_len={harness.MAX_LENGTH}",
        f"-artifact_prefix={corpus}-",
        "-timeout=20",
        "-detect_leaks=0",
        "-malloc_limit_mb=64",
        "-print_final_stats=1",
        "-print_funcs=0",
    ]
    atheris.Setup([sys.argv[0], *arguments, *options, str(corpus)], harness.check)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
