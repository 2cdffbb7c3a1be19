"""The command: scores a range of seeds, and prints each wrong answer and the totals."""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from .generate import seeds
from .score import score
from .server import Server


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--seeds", type=seeds, nargs="+", required=True, metavar="FIRST[:END]")
    parser.add_argument("--keep", type=Path, help="keep wrongly answered programs in this folder")
    options = parser.parse_args()
    results = []
    with Server() as server:
        for seed in (seed for span in options.seeds for seed in span):
            with tempfile.TemporaryDirectory() as folder:
                results.append(result := score(server, seed, folder))
                if result.problems and options.keep:
                    shutil.copytree(folder, options.keep / str(seed), dirs_exist_ok=True)
            for kind, detail in result.problems.items():
                print(
                    f"{seed} {kind}: {detail}\n    {', '.join(result.traits.values())}", flush=True
                )
    print_totals(results)
    return int(any(result.problems for result in results))


def print_totals(results):
    confirmed = [each for each in results if "unconfirmed" not in each.problems]
    drawn = Counter(each.traits["fault"] for each in confirmed)
    right = Counter(each.traits["fault"] for each in confirmed if "missed" not in each.problems)
    problems = Counter(kind for each in results for kind in each.problems)
    print()
    for fault, count in drawn.most_common():
        print(f"  {fault:24}{right[fault]:4} of {count}")
    print(f"pairs confirmed without unleak  {len(confirmed)} of {len(results)}")
    print(f"faulty programs, right line     {right.total()} of {len(confirmed)}")
    print(f"twins with a false alarm        {problems['false alarm']}")
    print(f"twins left inconclusive         {problems['undecided']}")
    print(f"pairs with changed output       {problems['disturbed']}")


sys.exit(main())
