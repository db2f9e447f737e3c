"""Build the fuzzers with Clang, and run some or all of them for a while each.

It needs `clang++` with libFuzzer, zlib's headers, CMake and Ninja. What a run has learnt stays in
`build/fuzz/corpus`. An input that fails is written beside that, and `build/fuzz/NAME INPUT` repeats it.
"""

import argparse
import subprocess
from pathlib import Path

from seeds import SEEDS, with_choices

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build" / "fuzz"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SEEDS)}; by default, all")
    parser.add_argument("--seconds", type=int, default=60, help="for each")
    arguments = parser.parse_args()
    names = arguments.names or list(SEEDS)
    subprocess.run(["cmake", "-S", HERE, "-B", BUILD, "-GNinja", "-DCMAKE_CXX_COMPILER=clang++"], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", *names], check=True)
    for name in names:
        corpus = write_seeds(name)
        limits = [f"-max_total_time={arguments.seconds}", "-max_len=2048", "-timeout=10"]
        subprocess.run([BUILD / name, corpus, *limits, f"-artifact_prefix={BUILD / name}-"], check=True)


def write_seeds(name: str) -> Path:
    corpus = BUILD / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(with_choices(SEEDS[name])):
        (corpus / f"seed-{number}").write_bytes(seed)
    return corpus


if __name__ == "__main__":
    main()
