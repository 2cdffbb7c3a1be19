"""Loop shapes. Each gives `x`, `y` and `step` to the `<train>` slot, and some to `<validate>`."""

from dataclasses import dataclass

from .parts import BATCH, Part, block, fill, lines


@dataclass
class Loop:
    template: str
    part: Part
    trains: bool = True
    accumulates: bool = False

    @property
    def validates(self):
        return "<validate>" in self.template


def loops(draw):
    steps, batches, epochs = draw.steps, draw.batches, draw.epochs
    dataset = f"TensorDataset(*make_batch({BATCH * batches}))"
    loader = Part(setup=f"$loader = DataLoader({dataset}, batch_size={BATCH}, shuffle=True)")
    counted = f"""
        for step in range({steps}):
            x, y = make_batch()
            <train>
            <sometimes>
        """
    over_loader = f"""
        for epoch in range({epochs}):
            for index, (x, y) in enumerate($loader):
                step = epoch * len($loader) + index
                <train>
            <end_of_epoch>
        """
    stream = """
        def batch_stream(count):
            for _ in range(count):
                yield make_batch()
        """
    return {
        "for": Loop(counted, Part()),
        "while": Loop(
            f"""
            step = 0
            while True:
                x, y = make_batch()
                <train>
                <sometimes>
                step += 1
                if step == {steps}:
                    break
            """,
            Part(),
        ),
        "generator": Loop(
            f"""
            for step, (x, y) in enumerate(batch_stream({steps})):
                <train>
                <sometimes>
            """,
            Part(definitions=stream),
        ),
        "epochs over a loader": Loop(over_loader, loader),
        "epochs over a list": Loop(
            over_loader, Part(setup=f"$loader = [make_batch() for _ in range({batches})]")
        ),
        "train and validate": Loop(
            f"""
            for epoch in range({epochs}):
                $model.train()
                for step, (x, y) in enumerate($loader, epoch * {batches}):
                    <train>
                $model.eval()
                for step, (x, y) in enumerate($held_out, epoch * {batches}):
                    <validate>
                <end_of_epoch>
            """,
            loader + Part(setup=f"$held_out = [make_batch() for _ in range({batches})]"),
        ),
        "accumulation": Loop(counted, Part(), accumulates=True),
        "inference": Loop(counted, Part(setup="$model.eval()"), trains=False),
        "inference over a loader": Loop(over_loader, loader, trains=False),
    }


def loop_source(loop, batches, end_of_epoch, train, validate=""):
    sometimes = end_of_epoch and block(f"if (step + 1) % {batches} == 0:", end_of_epoch)
    return fill(
        loop.template,
        train=train,
        validate=validate,
        end_of_epoch=end_of_epoch,
        sometimes=sometimes,
    )


_OPTIMIZERS = {
    "sgd": "torch.optim.SGD($model.parameters(), lr=0.05)",
    "momentum": "torch.optim.SGD($model.parameters(), lr=0.02, momentum=0.9)",
    "adam": "torch.optim.Adam($model.parameters(), lr=0.01)",
}
_BY_HAND = """
    for weight in $model.parameters():
        if weight.grad is not None:
            weight.data.add_(weight.grad, alpha=-0.05)
    $model.zero_grad()
    """


def learning(draw, loop, through_old_graphs):
    """The setup, and the lines from backward to the update."""
    optimizer = _OPTIMIZERS[draw.pick(*_OPTIMIZERS)]
    update = "$optimizer.step()\n$optimizer.zero_grad()"
    backward = "loss.backward()"
    if through_old_graphs:
        # An optimizer's in-place update would make backward through an old graph raise.
        update = _BY_HAND
        backward = draw.either("loss.backward(retain_graph=True)", backward)
    if loop.accumulates:
        update = block("if (step + 1) % 3 == 0:", update)
    setup = "" if through_old_graphs else f"$optimizer = {optimizer}"
    return Part(setup=setup), lines(backward, update)
