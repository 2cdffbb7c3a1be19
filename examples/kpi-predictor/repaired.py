"""Predicts one figure (a KPI) from a recording of events. Recordings differ in length."""

import argparse

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FEATURES = 568
SMALL = argparse.Namespace(width=32, batch=8, longest=6, training=40, held_out=40)
FULL = argparse.Namespace(width=128, batch=16, longest=60, training=60, held_out=100)


class KpiPredictor(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.event_norm = nn.BatchNorm1d(FEATURES)
        self.embed = nn.Linear(FEATURES, width)
        self.lower = nn.LSTMCell(width, width)
        self.upper = nn.LSTMCell(width, width)
        self.state_norm = nn.BatchNorm1d(width)
        self.head = nn.Linear(width, 1)

    def forward(self, events, lengths):
        final_states = []
        for recording in self.event_norm(events).split(lengths):
            low = high = None
            for event in recording.split(1):
                low = self.lower(self.embed(event).relu(), low)
                high = self.upper(low[0], high)
            final_states.append(high[0])
        return self.head(self.state_norm(torch.cat(final_states))).squeeze(1)


def batches(count, size, sensors):
    """Each event is a noisy reading of a hidden load. The KPI is a recording's mean load."""
    gain, offset = sensors
    for _ in range(count):
        lengths = torch.randint(2, size.longest + 1, (size.batch,)).tolist()
        loads = [torch.randn(1) + 0.5 * torch.randn(length, 1) for length in lengths]
        events = torch.cat(loads) * gain + offset + torch.randn(sum(lengths), FEATURES)
        kpis = torch.stack([load.mean() for load in loads])
        yield events.to(DEVICE), lengths, kpis.to(DEVICE)


def train(model, data):
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for events, lengths, kpis in data:
        loss = nn.functional.mse_loss(model(events, lengths), kpis)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@torch.no_grad()
def predict(model, data):
    model.eval()
    predictions, truths = [], []
    for events, lengths, kpis in data:
        predictions.append(model(events, lengths))
        truths.append(kpis)
    return torch.cat(predictions), torch.cat(truths)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="use the full sizes")
    size = FULL if parser.parse_args().full else SMALL
    torch.manual_seed(0)
    sensors = torch.randn(2, FEATURES)
    model = KpiPredictor(size.width).to(DEVICE)
    train(model, batches(size.training, size, sensors))
    predictions, truths = predict(model, batches(size.held_out, size, sensors))
    error = nn.functional.mse_loss(predictions, truths).item()
    print(f"held-out squared error {error:.3f}, baseline {truths.var():.3f} (the mean KPI)")


if __name__ == "__main__":
    main()
