"""The ways in which a finding can be repaired, in the order to try them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._report.model import Action, Change, Finding, Place, Remedy
from .edits import added, carried, loader, no_grad, retain_graph, saved, stack, stored
from .edits.flow import assigned_by, feeds_backward
from .edits.rewrite import Rewrite, rewritten
from .edits.site import Candidate, Site
from .edits.tree import Tree
from .files import is_installed

_EDITS: dict[Action, Callable[[Site], Iterable[Candidate]]] = {
    "detach-stored": stored.detach_stored,
    "detach-carried": carried.detach_carried,
    "detach-added": added.detach_added,
    "copy-stored": stored.copy_stored,
    "no-grad": no_grad.no_grad,
    "drop-retain-graph": retain_graph.drop_retain_graph,
    "collect-and-stack": stack.collect_and_stack,
    "reiterate-loader": loader.reiterate_loader,
    "save-for-backward": saved.save_for_backward,
}


@dataclass
class Option:
    """One spelling of one remedy."""

    finding: Finding
    remedy: Remedy
    rewrites: list[Rewrite]
    safe: bool

    @property
    def purpose(self) -> tuple[str, ...]:
        """The same for all spellings of a remedy, although accepted edits move its lines."""
        return tuple(
            f"{change.action} {change.place.file} {change.place.function} {change.place.source}"
            for change in self.remedy.changes
        )

    @property
    def may_cut_less(self) -> bool:
        """Whether it is worth a run after another spelling has cut a gradient."""
        actions = {change.action for change in self.remedy.changes}
        # However a stored value is detached, the cut is the same.
        return self.safe and not actions <= {"detach-stored", "detach-added", "drop-retain-graph"}


class Workbench:
    """The user's files as one report saw them. `read` gives a file's text, or None."""

    def __init__(self, findings: Sequence[Finding], read: Callable[[str], str | None]) -> None:
        self._read = read
        self._trees: dict[str, Tree | None] = {}
        remedies = [remedy for f in findings if f.fix for remedy in f.fix.remedies]
        self._changes = [change for remedy in remedies for change in remedy.changes]

    def options(self, finding: Finding) -> Iterator[Option]:
        for remedy in finding.fix.remedies if finding.fix else []:
            ways = [self._candidates(finding, change) for change in remedy.changes]
            if not ways or not all(ways):
                continue
            # The changes of a remedy are alike, so their spellings advance side by side.
            for rank in range(max(map(len, ways))):
                yield _option(finding, remedy, [way[min(rank, len(way) - 1)] for way in ways])
            safest = [next((c for c in way if c.safe), None) for way in ways]
            if len(ways) > 1 and all(safest):
                yield _option(finding, remedy, list(filter(None, safest)))

    def edited(self, options: Iterable[Option]) -> dict[str, str]:
        """The new text of each file that the options change."""
        rewrites = [rewrite for option in options for rewrite in option.rewrites]
        texts = {}
        for file, tree in self._trees.items():
            own = [rewrite for rewrite in rewrites if tree and rewrite.node in tree]
            if tree and own and (text := rewritten(tree, own)) != tree.module.code:
                texts[file] = text
        return texts

    def may_cut_later(self, option: Option) -> bool:
        """Whether the source backpropagates, somewhere, what this option detaches."""
        if option.remedy.changes_gradients:
            return False
        cuts = ("detach-stored", "detach-added", "no-grad")
        return any(
            self._feeds_backward_here(change)
            or self._feeds_backward_in(option.finding.loop, change)
            for change in option.remedy.changes
            if change.action in cuts
        )

    def _feeds_backward_here(self, change: Change) -> bool:
        tree = self._tree(change.place.file)
        return tree is not None and any(
            feeds_backward(tree, assigned_by(tree, getattr(node, "value", None) or node), node)
            for node in tree.at(change.place.line)
        )

    def _feeds_backward_in(self, loop: Place | None, change: Change) -> bool:
        """The file of the loop knows the value by its holder, or by the function that gives it."""
        tree = self._tree(loop.file) if loop and loop.file != change.place.file else None
        if tree is None:
            return False
        names = (change.name, (change.place.function or "").rpartition(".")[2])
        uses = [use for name in names for use in tree.references(tree.module, name)]
        return feeds_backward(tree, uses, tree.module)

    def _candidates(self, finding: Finding, change: Change) -> list[Candidate]:
        tree = self._tree(change.place.file)
        if not tree or not (nodes := tree.at(change.place.line)):
            return []
        site = Site(change, finding, tree, nodes, self._changes, self._tree)
        try:
            return list(_EDITS[change.action](site))
        except RecursionError:  # An expression of thousands of terms.
            return []

    def _tree(self, file: str) -> Tree | None:
        if file not in self._trees:
            text = None if is_installed(Path(file)) else self._read(file)
            self._trees[file] = None if text is None else Tree.parse(text)
        return self._trees[file]


def _option(finding: Finding, remedy: Remedy, candidates: list[Candidate]) -> Option:
    rewrites = [rewrite for candidate in candidates for rewrite in candidate.rewrites]
    return Option(finding, remedy, rewrites, all(candidate.safe for candidate in candidates))
