"""Looks for a wrong safe fix in generated projects.

python tests/safety/run.py --count 3000 --seed 0
python tests/safety/run.py --count 200 --kind trainers --keep /tmp/wrong
"""

import argparse
import logging
import random
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from safety.programs import generated
from safety.referee import verdict
from safety.trainer_programs import generated_trainer
from safety.trainer_runs import stop_process_group


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument("--kind", choices=("mixed", "trainers", "models"), default="mixed")
    parser.add_argument("--keep", type=Path, help="a folder for the projects whose fix is wrong")
    options = parser.parse_args()
    logging.disable()
    outcomes, of_trainers, fixed, withdrawn = Counter(), Counter(), Counter(), 0
    for seed in range(options.seed, options.seed + options.count):
        is_trainer = has_trainer(seed, options.kind)
        program = generated_trainer(seed) if is_trainer else generated(seed)
        with tempfile.TemporaryDirectory() as folder:
            outcome, has_withdrawn_fix = verdict(program, Path(folder))
            if outcome not in ("fixed", "left"):
                parts = f"; trainer: {', '.join(program.parts)}" if is_trainer else ""
                print(f"{seed} ({program.name}{parts}): {outcome}", flush=True)
                outcome = "wrong"
                if options.keep:
                    shutil.copytree(folder, options.keep / str(seed), dirs_exist_ok=True)
        fixed[program.name + " (trained)" * is_trainer] += outcome == "fixed"
        outcomes[outcome] += 1
        of_trainers[outcome] += is_trainer
        withdrawn += has_withdrawn_fix
    stop_process_group()
    print(score(outcomes))
    print(f"{of_trainers.total()} had trainers: {score(of_trainers)}")
    print(f"{withdrawn} had a fix that was withdrawn")
    print("Never fixed:", ", ".join(name for name, count in fixed.items() if not count) or "none")
    sys.exit(bool(outcomes["wrong"]))


def has_trainer(seed, kind):
    """A mix goes by lot, since every other seed would give only every other family."""
    return kind == "trainers" or (kind == "mixed" and random.Random(f"kind {seed}").random() < 0.5)


def score(outcomes):
    return f"{outcomes['wrong']} wrong, {outcomes['fixed']} rightly fixed and {outcomes['left']} left as they were"


if __name__ == "__main__":
    main()
