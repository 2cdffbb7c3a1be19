"""Answers a question about an image by attending to words and locations in turn."""

import argparse

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
THINGS, COLOURS, LONGEST_QUESTION = 2, 4, 6
SMALL = argparse.Namespace(words=150, side=6, channels=32, width=32, batch=48, steps=20)
FULL = argparse.Namespace(words=10_000, side=14, channels=512, width=512, batch=32, steps=30)


class CoAttention(nn.Module):
    def __init__(self, vocabulary, channels, width, hops):
        super().__init__()
        self.hops = hops
        self.embed = nn.Embedding(vocabulary, width, padding_idx=0)
        self.reader = nn.LSTM(width, width, batch_first=True)
        self.affinity = nn.Linear(width, channels, bias=False)
        self.from_words = nn.Linear(width, width)
        self.from_places = nn.Linear(channels, width)
        self.word_score = nn.Linear(width, 1, bias=False)
        self.place_score = nn.Linear(width, 1, bias=False)
        self.classify = nn.Linear(width + channels, COLOURS)

    def read(self, questions):
        lengths = (questions != 0).sum(1).cpu()
        packed = nn.utils.rnn.pack_padded_sequence(
            self.embed(questions), lengths, batch_first=True, enforce_sorted=False
        )
        words, _ = nn.utils.rnn.pad_packed_sequence(
            self.reader(packed)[0], batch_first=True, total_length=questions.shape[1]
        )
        return words

    def forward(self, questions, images):
        words, places = self.read(questions), images.mT.contiguous()
        padding = (questions == 0).unsqueeze(2)
        affinity = torch.tanh(self.affinity(words) @ images)  # batch, words, locations
        on_words = on_places = 0.0
        for _ in range(self.hops):
            # Each hop looks harder at what the last one attended to.
            w = self.from_words(words * (1 + on_words))
            p = self.from_places(places * (1 + on_places))
            word_scores = self.word_score(torch.tanh(w + affinity @ p))
            on_words = word_scores.masked_fill(padding, -torch.inf).softmax(1)
            on_places = self.place_score(torch.tanh(p + affinity.mT @ w)).softmax(1)
        attended = [(words * on_words).sum(1), (places * on_places).sum(1)]
        return self.classify(torch.cat(attended, 1))


def batches(count, size, looks):
    """Each image shows every thing in some colour. The question names one, and asks its colour."""
    thing_looks, colour_looks = looks.split([THINGS, COLOURS])
    rows = torch.arange(size.batch)
    for _ in range(count):
        colours = torch.randint(COLOURS, (size.batch, THINGS))
        spots = torch.rand(size.batch, size.side**2).argsort(1)[:, :THINGS]
        images = 0.1 * torch.randn(size.batch, size.side**2, size.channels)
        images[rows[:, None], spots] += thing_looks + colour_looks[colours]
        asked = torch.randint(THINGS, (size.batch,))
        questions = torch.randint(1 + THINGS, size.words, (size.batch, LONGEST_QUESTION))
        questions[:, 0] = 1 + asked
        lengths = torch.randint(2, LONGEST_QUESTION + 1, (size.batch, 1))
        questions[torch.arange(LONGEST_QUESTION) >= lengths] = 0
        yield questions.to(DEVICE), images.mT.to(DEVICE), colours[rows, asked].to(DEVICE)


def train(model, data, rate):
    optimizer = torch.optim.Adam(model.parameters(), lr=rate)
    for questions, images, answers in data:
        loss = nn.functional.cross_entropy(model(questions, images), answers)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@torch.no_grad()
def error_rate(model, data):
    wrong = [model(questions, images).argmax(1) != answers for questions, images, answers in data]
    return torch.cat(wrong).float().mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="use the full sizes")
    size = FULL if parser.parse_args().full else SMALL
    torch.manual_seed(0)
    looks = torch.randn(THINGS + COLOURS, size.channels)
    model = CoAttention(size.words, size.channels, size.width, hops=2).to(DEVICE)
    train(model, batches(size.steps, size, looks), rate=0.64 / size.width)
    error = error_rate(model, batches(4, size, looks))
    print(f"held-out error rate {error:.3f}, baseline {1 - 1 / COLOURS:.3f} (always one colour)")


if __name__ == "__main__":
    main()
