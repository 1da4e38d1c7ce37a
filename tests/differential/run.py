"""Generate TorchRec models and compare fxlint with the real train pipeline. Exits 1 on any disagreement.

Each model has a seed of its own, so `--seed 417 --count 1` repeats one. In the lists of constructs,
a defect's name starts with `!`.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from differential.comparison import FIX_MODES, FxlintError, compare
from differential.grammar import generate
from differential.rulings import Referee


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first model")
    parser.add_argument("--keep", type=Path, help="a scratch folder for the models and the cached rulings")
    parser.add_argument("--fixes", nargs="*", choices=FIX_MODES, default=list(FIX_MODES), help="empty for none")
    parser.add_argument("--referee-only", action="store_true", help="do not run fxlint")
    parser.add_argument("--unknown", action="store_true", help="also list the lookups that got no verdict")
    parser.add_argument("--limit", type=int, help="print at most this many of each kind, smallest models first")
    return parser.parse_args()


def print_disagreements(disagreements, limit):
    by_kind = defaultdict(list)
    for disagreement in disagreements:
        by_kind[disagreement.kind].append(disagreement)
    for kind, group in sorted(by_kind.items()):
        defects = Counter(name for each in group for name in set(each.model.constructs) if name.startswith("!"))
        print(f"\n== {kind}: {len(group)}")
        if defects:
            print("   most often with " + ", ".join(f"{name} {count}" for name, count in defects.most_common(8)))
        for _, model, detail in sorted(group, key=lambda each: len(each.model.constructs))[:limit]:
            print(f"seed {model.seed}: {detail}\n    {' '.join(dict.fromkeys(model.constructs))}")


def print_summary(report):
    verdicts = ", ".join(f"{verdict} {count}" for verdict, count in report.real_verdicts.most_common())
    print(f"\n{report.real_verdicts.total()} models: {verdicts}")
    kinds = Counter(disagreement.kind for disagreement in report.disagreements)
    for name, count in (*sorted(report.counts.items()), *sorted(kinds.items())):
        print(f"{count:6} {name}")
    print(f"{kinds.total():6} disagreements in all")


def main():
    options = parse_arguments()
    models = [generate(seed) for seed in range(options.seed, options.seed + options.count)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        try:
            with Referee(folder / "rulings") as referee:
                report = compare(models, folder, referee, not options.referee_only, options.fixes)
        except FxlintError as error:
            sys.exit(f"{error}\nPass --fixes with no value to compare the findings alone.")
    print_disagreements(report.disagreements + (report.unknowns if options.unknown else []), options.limit)
    print_summary(report)
    return 1 if report.disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
