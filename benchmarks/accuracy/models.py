"""Small models. Each turns a batch `x` into `features`, which a linear head classifies."""

from dataclasses import dataclass

from .parts import BATCH, CLASSES, WIDTH, fill, text


@dataclass
class Model:
    inputs: str
    """An expression for `count` examples."""
    layers: str
    features: str


MODELS = {
    "mlp": Model(
        "torch.randn(count, 12)",
        f"self.body = nn.Sequential(nn.Linear(12, 32), nn.ReLU(), nn.Linear(32, {WIDTH}))",
        "features = self.body(x).tanh()",
    ),
    "residual": Model(
        f"torch.randn(count, {WIDTH})",
        f"""
        self.blocks = nn.ModuleList(nn.Linear({WIDTH}, {WIDTH}) for _ in range(2))
        self.drop = nn.Dropout(0.1)
        """,
        """
        features = x
        for layer in self.blocks:
            features = features + self.drop(F.gelu(layer(features)))
        """,
    ),
    "conv": Model(
        "torch.randn(count, 1, 6, 6)",
        f"""
        self.conv = nn.Conv2d(1, {WIDTH}, 3)
        self.norm = nn.BatchNorm2d({WIDTH})
        """,
        "features = F.relu(self.norm(self.conv(x))).mean((2, 3))",
    ),
    "rnn cell": Model(
        "torch.randn(count, 3, 6)",
        f"self.cell = nn.RNNCell(6, {WIDTH})",
        f"""
        features = x.new_zeros(len(x), {WIDTH})
        for frame in x.unbind(1):
            features = self.cell(frame, features)
        """,
    ),
    "lstm": Model(
        "torch.randn(count, 3, 6)",
        f"self.lstm = nn.LSTM(6, {WIDTH}, batch_first=True)",
        "features = self.lstm(x)[0][:, -1]",
    ),
    "embedding": Model(
        "torch.randint(50, (count, 5))",
        f"self.embed = nn.Embedding(50, {WIDTH})",
        "features = self.embed(x).mean(1)",
    ),
    "transformer": Model(
        f"torch.randn(count, 4, {WIDTH})",
        f"self.encoder = nn.TransformerEncoderLayer({WIDTH}, 2, 16, 0.0, batch_first=True)",
        "features = self.encoder(x).mean(1)",
    ),
}


def definitions(model, name, part):
    """The source of `make_batch` and of the model's class, with `part`'s lines inside it."""
    return fill(
        f"""
        def make_batch(count={BATCH}):
            return {model.inputs}, torch.randint({CLASSES}, (count,))
        class {name}(nn.Module):
            def __init__(self):
                super().__init__()
                <layers>
                self.head = nn.Linear({WIDTH}, {CLASSES})
                <init>

            def forward(self, x):
                <features>
                <forward>
                return self.head(features)
        """,
        layers=text(model.layers),
        init=part.model_init,
        features=text(model.features),
        forward=part.model_forward,
    )
