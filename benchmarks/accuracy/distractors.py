"""Innocent code that looks like a leak. Faulty programs and their twins both get some."""

from .holders import holder
from .parts import Part


def logged_numbers(draw):
    box = holder(draw)
    return box.part.replace("  #!", "") + Part(
        end_of_step=box.keep("loss.item()").replace("  #!", "")
    )


def bounded_deque(draw):
    recent = draw.variable("recent window replay")
    return Part(
        setup=f"{recent} = collections.deque(maxlen={draw.pick(3, 8, 12)})",
        end_of_step=f"{recent}.append(out.detach().repeat({draw.pick(1, 256)}, 1))",
    )


def ring_buffer(draw):
    ring = draw.variable("ring slots negatives")
    return Part(
        setup=f"{ring} = [None] * 6",
        end_of_step=f"{ring}[step % 6] = out.detach().repeat(200, 1)",
    )


def averaged_weights(draw):
    shadow = draw.variable("shadow teacher ema_weights")
    return Part(
        setup=f"{shadow} = $model.head.weight.detach().clone()",
        end_of_step=f"""
            with torch.no_grad():
                {shadow} = 0.99 * {shadow} + 0.01 * $model.head.weight
            """,
    )


def cleared_each_epoch(draw):
    predictions = draw.variable("predictions epoch_outputs pending")
    return Part(
        setup=f"{predictions} = []",
        end_of_step=f"{predictions}.append(out.detach().repeat({draw.pick(1, 200)}, 1))",
        end_of_epoch=draw.pick(f"{predictions}.clear()", f"{predictions} = []"),
    )


def total_reset_each_epoch(draw):
    total = draw.variable("epoch_loss loss_sum")
    return Part(
        setup=f"{total} = 0.0",
        end_of_step=f"{total} += loss.detach()",
        end_of_epoch=f"print(round(float({total}), 3))\n{total} = 0.0",
    )


def latest_output(draw):
    latest = draw.variable("latest previous last_seen")
    return Part(setup=f"{latest} = None", end_of_step=f"{latest} = out.detach()")


def cache_of_few_keys(draw):
    masks = draw.variable("masks templates by_length")
    return Part(
        setup=f"{masks} = {{}}",
        end_of_step=f"""
            if step % 7 not in {masks}:
                {masks}[step % 7] = torch.ones(100, 100).tril(step % 7)
            """,
    )


def warm_up(draw):
    calibration = draw.variable("calibration first_batches")
    return Part(
        setup=f"{calibration} = []",
        end_of_step=f"""
            if step < {draw.pick(3, 6, 10)}:
                {calibration}.append(out.detach().repeat(300, 1))
            """,
    )


def examples_at_first(draw):
    examples = draw.variable("examples previews")
    kept = draw.pick("out", "out.detach().repeat(300, 1)")
    return Part(
        setup=f"{examples} = []",
        end_of_step=f"{examples}.append({kept} if step < {draw.pick(3, 6, 10)} else None)",
    )


def rising_lengths(draw):
    width = draw.pick(1 << 15, 1 << 19) // draw.steps
    return Part(end_of_step=f"torch.ones(step + 1, {width}).cumsum(0)")


def best_weights(draw):
    best = draw.variable("best best_head")
    return Part(
        end_of_epoch=f"{best} = copy.deepcopy($model.head.state_dict())", setup=f"{best} = None"
    )


def hook_registered_once(draw):
    norms = draw.variable("norms magnitudes")
    hook = f"lambda module, args, output: {norms}.append(output.detach().norm().item())"
    return Part(setup=f"{norms} = []\n$model.head.register_forward_hook({hook})")


def progress(draw):
    return Part(end_of_step=f"if step % {draw.pick(10, 25)} == 0:\n    print(step, loss.item())")


DISTRACTORS = [
    logged_numbers,
    bounded_deque,
    ring_buffer,
    averaged_weights,
    cleared_each_epoch,
    total_reset_each_epoch,
    latest_output,
    cache_of_few_keys,
    warm_up,
    examples_at_first,
    rising_lengths,
    best_weights,
    hook_registered_once,
    progress,
]
