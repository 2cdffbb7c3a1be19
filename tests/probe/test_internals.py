"""Each private torch interface that the probe relies on, as the installed torch behaves."""

import sys

import pytest
import torch

from unleak._probe import internals
from unleak._probe.trace import mode


def test_nodes_are_numbered_in_the_order_they_are_made():
    weight = torch.ones(2, requires_grad=True)
    before = internals.next_node_number()
    first = weight * 2
    second = first.exp()
    assert [internals.node_number(t.grad_fn) for t in (first, second)] == [before, before + 1]
    assert internals.node_number(first.grad_fn.next_functions[0][0]) == internals.AGELESS


def test_saved_values_are_seen_until_backward_frees_them():
    result = torch.ones(3, requires_grad=True).exp()
    (saved,) = internals.saved_values(result.grad_fn)
    assert saved.data_ptr() == result.data_ptr()
    result.sum().backward()
    assert internals.saved_values(result.grad_fn) == [None]


def test_a_saved_weight_is_seen_after_an_update():
    weight = torch.ones(3, requires_grad=True)
    result = weight * weight
    with torch.no_grad():
        weight += 1
    assert [each.data_ptr() for each in internals.saved_values(result.grad_fn)] == [
        weight.data_ptr()
    ] * 2


def test_storages_of_unusual_tensors():
    dense = torch.ones(4, 4)
    assert internals.storages(dense[1]) == [dense.untyped_storage()]
    assert internals.storages(torch.ones(4, device="meta")) == []
    assert [each.nbytes() for each in internals.storages(torch.eye(3).to_sparse())] == [48, 12]


def test_backward_and_transforms_are_noticed():
    seen = []
    weight = torch.ones(2, requires_grad=True)
    weight.register_hook(lambda _: seen.append(internals.in_backward()))
    weight.sum().backward()
    torch.func.vmap(lambda row: seen.append(internals.in_transform()) or row)(torch.ones(1, 1))
    assert seen == [True, True]
    assert not internals.takes_no_step()


def test_the_profiler_and_autocast_are_noticed():
    with torch.profiler.profile(), torch.autocast("cpu"):
        assert internals.is_profiling() and internals.autocast_caches()
    assert not internals.is_profiling() and not internals.autocast_caches()


def test_versions_hooks_and_native_references():
    leaf = torch.ones(2, requires_grad=True)
    tensor = leaf * 2
    assert not internals.is_held_natively(tensor)
    tensor.add_(1).register_hook(print)
    user = tensor.sin()
    assert internals.is_held_natively(tensor) and user.grad_fn
    assert internals.version(tensor) == 1
    assert [list(hooks.values()) for _, hooks in internals.gradient_hooks(tensor)] == [[print]]


def test_operators_are_described():
    aten = torch.ops.aten
    assert internals.describe_operator(aten.add_.Tensor) == ("add_", True, False)
    assert internals.describe_operator(aten.t.default) == ("t", False, True)


def test_a_loader_counts_its_batches():
    batches = iter(torch.utils.data.DataLoader(range(4)))
    assert internals.batches_yielded(batches) == 0
    next(batches)
    assert internals.batches_yielded(batches) == 1


def test_the_losses_of_a_failed_backward_are_found():
    loss = torch.ones(2, requires_grad=True).exp().sum()
    loss.backward()
    with pytest.raises(RuntimeError) as caught:
        loss.backward()
    frames = [entry.frame.raw for entry in caught.traceback]
    assert [id(t) for frame in frames for t in internals.losses_of_backward(frame)] == [id(loss)]
    assert internals.compiled_function(sys._getframe()) is None


def test_a_mode_is_never_popped_where_that_would_break_the_next_operator():
    seen = []
    assert mode.attach(lambda function, *_: seen.append(function))
    with torch.inference_mode():
        assert not mode.detach()
    torch.ones(1)
    assert mode.detach() and internals.mode_count() == 0
    torch.zeros(1)
    assert seen == [torch.ops.aten.ones.default]
