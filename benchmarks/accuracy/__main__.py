"""The command: scores a range of seeds, and prints each wrong answer and the totals."""

import argparse
import itertools
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..fork_server import ForkServer
from .generate import seeds
from .score import score


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--seeds", type=seeds, nargs="+", required=True, metavar="FIRST[:END]")
    parser.add_argument("--jobs", type=int, default=1, help="programs to run at once")
    parser.add_argument("--keep", type=Path, help="keep wrongly answered programs in this folder")
    options = parser.parse_args()
    pending = itertools.chain(*options.seeds)
    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = [pool.submit(score_all, pending, options.keep) for _ in range(options.jobs)]
    results = [result for job in jobs for result in job.result()]
    print_totals(results)
    return int(any(result.problems for result in results))


def score_all(pending, keep):
    results = []
    with ForkServer() as server:
        for seed in pending:
            with tempfile.TemporaryDirectory() as folder:
                results.append(result := score(server, seed, folder))
                if result.problems and keep:
                    shutil.copytree(folder, keep / str(seed), dirs_exist_ok=True)
            traits = ", ".join(result.traits.values())
            for kind, detail in result.problems.items():
                print(f"{seed} {kind}: {detail}\n    {traits}", flush=True)
    return results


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
