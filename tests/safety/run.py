"""Looks for a wrong safe fix in generated projects.

python tests/safety/run.py --count 3000 --seed 0
"""

import argparse
import logging
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from safety.programs import generated
from safety.referee import judge


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument("--keep", type=Path, help="a folder for the projects whose fix is wrong")
    options = parser.parse_args()
    logging.disable()
    outcomes, fixed = Counter(), Counter()
    for seed in range(options.seed, options.seed + options.count):
        with tempfile.TemporaryDirectory() as folder:
            program = generated(seed)
            outcome = judge(program, Path(folder))
            fixed[program.name] += outcome == "fixed"
            if outcome not in ("fixed", "left"):
                print(f"{seed} ({program.name}): {outcome}", flush=True)
                outcome = "wrong"
                if options.keep:
                    shutil.copytree(folder, options.keep / str(seed), dirs_exist_ok=True)
            outcomes[outcome] += 1
    print(f"{outcomes['wrong']} wrong, {outcomes['fixed']} rightly fixed and {outcomes['left']} left as they were")
    print("Never fixed:", ", ".join(name for name, count in fixed.items() if not count) or "none")
    sys.exit(bool(outcomes["wrong"]))


if __name__ == "__main__":
    main()
