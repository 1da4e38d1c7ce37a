"""Mutates the models of importable packages, and compares fxlint with the real tracer.

python tests/mutants/run.py --count 2000 --seed 0 monai.networks kornia
"""

import argparse
import logging
import sys
import warnings
from collections import Counter
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from mutants.hosts import hosts_in
from mutants.mutation import rulings

BATCH = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("packages", nargs="+")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="that of the first mutant")
    options = parser.parse_args()
    logging.disable()
    warnings.simplefilter("ignore")
    counts = Counter()
    with redirect_stderr(StringIO()):
        hosts = [host for package in options.packages for host in hosts_in(package)]
        seeds = range(options.seed, options.seed + options.count)
        for start in seeds[::BATCH]:
            for found in rulings(hosts, range(start, min(start + BATCH, seeds.stop))):
                counts[found.real, found.agrees] += 1
                if not found.agrees:
                    print(found.real, *found.codes, found.description, flush=True)
    print(f"{options.count} mutants of {len(hosts)} classes; fxlint agrees on", end=" ")
    kinds = ("ok", "stops", "differs", "undefined")
    print(", ".join(f"{counts[k, True]} of {counts[k, True] + counts[k, False]} {k}" for k in kinds))


if __name__ == "__main__":
    main()
