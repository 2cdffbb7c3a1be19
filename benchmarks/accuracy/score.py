"""Runs one seed's pair of programs, and compares unleak's answers with the known ones."""

from dataclasses import dataclass, field
from pathlib import Path

from .confirm import doubt, measure
from .generate import generate


@dataclass
class Result:
    seed: int
    traits: dict[str, str]
    problems: dict[str, str] = field(default_factory=dict)
    """What went wrong, under `unconfirmed`, `missed`, `false alarm`, `undecided` or `disturbed`."""


def score(server, seed, folder):
    pair = {"faulty": generate(seed), "twin": generate(seed, faulty=False)}
    result = Result(seed, pair["faulty"].traits)
    plain = {
        name: measure(server, program, Path(folder, f"{name}-plain"))
        for name, program in pair.items()
    }
    if reason := doubt(pair["faulty"], **plain):
        result.problems["unconfirmed"] = reason
        return result
    for name, program in pair.items():
        program.write(Path(folder, name))
        ran = server.watched(Path(folder, name))
        if (ran.status, ran.stdout) != (0, plain[name].ran.stdout) or "unleak" in ran.stderr:
            result.problems["disturbed"] = f"{name}: {ran.stderr[-200:] or 'its output differs'}"
        result.problems |= judge(program, ran.report)
    return result


def judge(program, report):
    """A right report has an error on a right line for each fault, and no other but notes."""
    alarms = [each for each in report.findings if each.severity != "note"]
    found = [f"{each.severity}[{each.code}] {each.file}:{each.line}" for each in report.findings]
    said = f"{report.verdict}: {', '.join(found) or report.reason}"
    if not program.faulty:
        if alarms or report.verdict == "leak":
            return {"false alarm": said}
        return {} if report.verdict == "no-leak" else {"undecided": said}
    errors = {(each.file, each.line) for each in alarms if each.severity == "error"}
    each_found = all(errors & lines for lines in program.answers)
    if report.verdict == "leak" and each_found and len(alarms) == len(program.answers):
        return {}
    wanted = " and ".join("{}:{}".format(*min(lines)) for lines in program.answers)
    return {"missed": f"wanted {wanted}, got {said}"}
