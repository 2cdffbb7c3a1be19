"""A strongly typed RNN (Balduzzi and Ghifary, 2016) learns running averages of its input."""

import argparse

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FEATURES, HIDDEN, TARGETS = 100, 200, 10
VARIANTS = ["plain", "detach-weight", "linear-in-front"]
SMALL = argparse.Namespace(time_steps=120, batch=32, batches=4, epochs=3)
FULL = argparse.Namespace(time_steps=500, batch=32, batches=10, epochs=5)


class TypedRnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(FEATURES, 2 * HIDDEN, bias=False)
        self.state = None

    def forward(self, sequence):
        h = sequence.new_zeros(sequence.shape[1], HIDDEN) if self.state is None else self.state
        outputs = []
        for frame in sequence:
            z, f = self.linear(frame).chunk(2, dim=1)
            h = z + torch.sigmoid(f) * (h - z)
            outputs.append(h)
        self.state = h.detach()
        return torch.stack(outputs)


def stream(count, size, mixing):
    """Batches that continue one another. The targets are running averages of mixed features."""
    inputs = torch.randn(count * size.time_steps, size.batch, FEATURES)
    targets = inputs @ mixing
    for t in range(1, len(targets)):
        targets[t] += 0.6 * targets[t - 1]
    inputs, targets = inputs.to(DEVICE), targets.to(DEVICE)
    return list(zip(inputs.split(size.time_steps), targets.split(size.time_steps), strict=True))


def train(model, rnn, data, epochs, detach_weight):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(epochs):
        rnn.state = None
        if detach_weight:
            rnn.linear.weight.detach_()
        for inputs, targets in data:
            loss = nn.functional.mse_loss(model(inputs), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


@torch.no_grad()
def evaluate(model, rnn, inputs, targets):
    rnn.state = None
    return nn.functional.mse_loss(model(inputs), targets).item(), targets.var().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="use the full sizes")
    parser.add_argument("--variant", choices=VARIANTS, default="plain")
    parser.add_argument("--swap-axes", action="store_true", help="swap time steps and batch")
    options = parser.parse_args()
    size = FULL if options.full else SMALL
    if options.swap_axes:
        size.time_steps, size.batch = size.batch, size.time_steps
    torch.manual_seed(0)
    mixing = torch.randn(FEATURES, TARGETS) / FEATURES**0.5
    data, (held_out,) = stream(size.batches, size, mixing), stream(1, size, mixing)
    rnn = TypedRnn()
    front = [nn.Linear(FEATURES, FEATURES)] if options.variant == "linear-in-front" else []
    model = nn.Sequential(*front, rnn, nn.Linear(HIDDEN, TARGETS)).to(DEVICE)
    train(model, rnn, data, size.epochs, detach_weight=options.variant == "detach-weight")
    error, baseline = evaluate(model, rnn, *held_out)
    print(f"held-out squared error {error:.3f}, baseline {baseline:.3f} (the mean target)")


if __name__ == "__main__":
    main()
