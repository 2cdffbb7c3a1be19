"""One small rule for each kind of fault."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..._report.model import Finding
from ..flow.trace import Trace
from ..source import Source
from . import (
    carried_graph,
    cut_training,
    cycled_loader,
    graph_cycle,
    growing_container,
    growing_tensor,
    hook_cycle,
    kept_exception,
    legacy_api,
    long_blocks,
    open_figures,
    pinned_storage,
    repeated_hook,
    retain_graph,
    slice_writes,
    stored_graph,
    unbounded_cache,
    unused_argument,
    unused_graph,
)

# Most important first: findings of one severity are shown in this order.
FLOW_RULES: tuple[Callable[[Trace], Iterator[Finding]], ...] = (
    carried_graph.find,
    stored_graph.find,
    hook_cycle.find,
    repeated_hook.find,
    cycled_loader.find,
    kept_exception.find,
    unbounded_cache.find,
    growing_tensor.find,
    pinned_storage.find_views,
    pinned_storage.find_shared_batches,
    growing_container.find,
    open_figures.find,
    long_blocks.find_autocast,
    long_blocks.find_profiler,
    cut_training.find_detached_weights,
    cut_training.find_cut_layers,
    unused_graph.find,
    retain_graph.find,
    slice_writes.find,
    legacy_api.find_first_of_data,
)
SYNTAX_RULES: tuple[Callable[[Source], Iterator[Finding]], ...] = (
    graph_cycle.find,
    unused_argument.find,
    legacy_api.find,
)
