"""The real search on a few generated programs, each checked without unleak."""

import itertools

from support import ROOT

FAULTS = ["pinned storage", "output on its node", "state in the model"]


def test_generated_programs_are_repaired_and_keep_their_results(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.accuracy.generate import generate
    from benchmarks.accuracy.repair import repair
    from benchmarks.accuracy.server import Server

    with Server() as server:
        for fault in FAULTS:
            programs = map(generate, itertools.count())
            seed = next(p.seed for p in programs if p.traits["fault"] == fault and p.curable)
            result = repair(server, seed, tmp_path / fault)
            assert result.verdict == "repaired", (seed, result.story)
