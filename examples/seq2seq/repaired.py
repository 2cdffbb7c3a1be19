"""Translates a made-up language with a GRU encoder and a GRU decoder."""

import argparse

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LAYERS, TOKENS, START = 3, 10, 0
SMALL = argparse.Namespace(width=48, source=30, target=32, batch=16, training=40, held_out=40)
FULL = argparse.Namespace(width=500, source=3085, target=3258, batch=383, training=12, held_out=20)


class Coder(nn.Module):
    def __init__(self, vocabulary, width):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        self.gru = nn.GRU(width, width, LAYERS)

    def forward(self, tokens, state=None):
        if tokens.is_cuda:
            # Under autocast, cuDNN copies all the weights into one flat tensor on every call.
            with torch.autocast("cuda", dtype=torch.bfloat16):
                outputs, state = self.gru(self.embed(tokens), state)
            return outputs.float(), state
        # A CPU makes no such copy, so this example makes an equivalent one.
        weights = dict(self.gru.named_parameters())
        flat = torch.cat([weight.flatten() for weight in weights.values()])
        parts = flat.split([weight.numel() for weight in weights.values()])
        copies = {name: parts[i].view_as(weights[name]) for i, name in enumerate(weights)}
        return torch.func.functional_call(self.gru, copies, (self.embed(tokens), state))


class Translator(nn.Module):
    def __init__(self, source_words, target_words, width):
        super().__init__()
        self.encoder = Coder(source_words, width)
        self.decoder = Coder(target_words, width)
        self.head = nn.Linear(width, target_words)

    def forward(self, source, target):
        _, state = self.encoder(source)
        previous = torch.cat([torch.full_like(target[:1], START), target[:-1]])
        outputs, _ = self.decoder(previous, state)
        return nn.functional.cross_entropy(self.head(outputs).flatten(0, 1), target.flatten())


def batches(count, size, dictionary):
    """A sentence climbs the vocabulary by one or two. Its translation is word for word."""
    data = []
    for _ in range(count):
        first = torch.randint(size.source, (size.batch,))
        source = (first + torch.randint(1, 3, (TOKENS, size.batch)).cumsum(0)) % size.source
        data.append((source.to(DEVICE), dictionary[source].to(DEVICE)))
    return data


def train(model, data, rate):
    optimizer = torch.optim.Adam(model.parameters(), lr=rate)
    for source, target in data:
        loss = model(source, target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@torch.no_grad()
def validate(model, data):
    model.eval()
    total = 0.0
    for source, target in data:
        total += model(source, target)
    return total.item() / len(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="use the full sizes")
    size = FULL if parser.parse_args().full else SMALL
    torch.manual_seed(0)
    dictionary = 1 + torch.randperm(size.target - 1)[: size.source]
    model = Translator(size.source, size.target, size.width).to(DEVICE)
    train(model, batches(size.training, size, dictionary), rate=size.width**-0.5 / 8)
    loss = validate(model, batches(size.held_out, size, dictionary))
    baseline = torch.tensor(size.source).log().item()
    print(f"held-out cross-entropy {loss:.3f}, baseline {baseline:.3f} (all words equally likely)")


if __name__ == "__main__":
    main()
