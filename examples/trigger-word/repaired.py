"""Marks the moments in a spectrogram at which a trigger word has just been said."""

import argparse

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BINS, WINDOW, STRIDE, CLIPS, BATCH = 101, 15, 4, 25, 5
WORD_FRAMES = 16
SMALL = argparse.Namespace(frames=79, epochs=8)
FULL = argparse.Namespace(frames=5511, epochs=50)


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(BINS, 196, WINDOW, STRIDE)
        self.first = nn.GRU(196, 128, batch_first=True)
        self.second = nn.GRU(128, 128, batch_first=True)
        self.dense = nn.Linear(128, 1)
        self.first_state = self.second_state = None

    def forward(self, clips):
        self.first_state = self.second_state = None
        frames = self.conv(clips).relu().mT
        frames, self.first_state = self.first(frames, self.first_state)
        frames, self.second_state = self.second(frames, self.second_state)
        return self.dense(frames).sigmoid().squeeze(2)


def recordings(frames, words):
    """Noise with spoken words in it. Only the first of `words` is the trigger."""
    clips, marks = 0.5 * torch.randn(CLIPS, BINS, frames), torch.zeros(CLIPS, frames)
    for clip, mark in zip(clips, marks, strict=True):
        for start in range(0, frames - 2 * WORD_FRAMES, 2 * WORD_FRAMES):
            start += torch.randint(WORD_FRAMES, ()).item()
            word = torch.randint(len(words), ()).item()
            clip[:, start : start + WORD_FRAMES] += words[word]
            mark[start + WORD_FRAMES // 2 : start + 3 * WORD_FRAMES // 2] = word == 0
    return clips.to(DEVICE), marks[:, WINDOW - 1 :: STRIDE].to(DEVICE)


def train(model, clips, labels, epochs, fused):
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, weight_decay=0.01, fused=fused)
    for _ in range(epochs):
        for rows in torch.randperm(CLIPS).split(BATCH):
            loss = nn.functional.binary_cross_entropy(model(clips[rows]), labels[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


@torch.no_grad()
def evaluate(model, clips, labels):
    guesses = torch.cat([model(batch) for batch in clips.split(BATCH)])
    constant = labels.mean().expand_as(labels)
    return [nn.functional.binary_cross_entropy(p, labels).item() for p in (guesses, constant)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="use the full sizes")
    parser.add_argument("--fused", action="store_true", default=None, help="use fused Adam")
    options = parser.parse_args()
    size = FULL if options.full else SMALL
    torch.manual_seed(0)
    words = torch.randn(2, BINS, 1)
    model = Detector().to(DEVICE)
    train(model, *recordings(size.frames, words), size.epochs, options.fused)
    loss, baseline = evaluate(model, *recordings(size.frames, words))
    print(f"held-out cross-entropy {loss:.3f}, baseline {baseline:.3f} (a constant guess)")


if __name__ == "__main__":
    main()
