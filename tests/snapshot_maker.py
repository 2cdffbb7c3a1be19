"""A small model of CUDA's caching allocator that writes snapshots as PyTorch does."""

import pickle
from collections import deque

KIB, MIB = 1 << 10, 1 << 20
TORCH = "/env/lib/python3.12/site-packages/torch"
_frames = {}


def frames(*outermost_first):
    """PyTorch lists the innermost frame first, and shares equal frames."""
    return [
        _frames.setdefault(frame, dict(zip(("filename", "line", "name"), frame, strict=True)))
        for frame in reversed(outermost_first)
    ]


def main(line):
    return frames(("/job/train.py", line, "<module>"))


def forward(line, called_at=20):
    return frames(
        ("/job/train.py", called_at, "<module>"),
        (f"{TORCH}/nn/modules/module.py", 1790, "_call_impl"),
        ("/job/model.py", line, "forward"),
        (f"{TORCH}/nn/modules/linear.py", 125, "forward"),
        ("CUDACachingAllocator.cpp", 0, "c10::cuda::CUDACachingAllocator::malloc"),
    )


BACKWARD = frames(("??", 0, "torch::autograd::Engine::thread_main"))
OPTIMIZER = frames(
    ("/job/train.py", 23, "<module>"), (f"{TORCH}/optim/optimizer.py", 533, "wrapper")
)
TO_DEVICE = frames(
    ("/job/train.py", 5, "<module>"), (f"{TORCH}/nn/modules/module.py", 930, "_apply")
)


class Gpu:
    """Gives each block a segment of its own, and reuses a freed one of the same size."""

    def __init__(self, index=0):
        self.index = index
        self.trace = []
        self.segments = {}
        self.live = {}
        self.peak = 0
        self._used = 0
        self._cached = {}

    def alloc(self, size, stack, segment=None):
        """`segment` puts the block at the start of a new segment of that size."""
        if self._cached.get(size) and not segment:
            address = self._cached[size].pop()
        else:
            address = (len(self.segments) + 1) << 36
            self.segments[address] = segment or _rounded(size)
            self._log("segment_alloc", address, self.segments[address], stack)
        self.live[address] = (size, stack)
        self._used += size
        self.peak = max(self.peak, self._used)
        self._log("alloc", address, size, stack)
        return address

    def free(self, *addresses):
        for address in addresses:
            size, _ = self.live.pop(address)
            self._used -= size
            self._cached.setdefault(size, []).append(address)
            self._log("free_requested", address, size, [])
            self._log("free_completed", address, size, [])

    def fail(self, size, stack, device_free):
        entry = {"action": "oom", "size": size, "device_free": device_free, "frames": list(stack)}
        self.trace.append(entry)

    def _log(self, action, address, size, stack):
        entry = {"action": action, "addr": address, "size": size, "stream": 0}
        self.trace.append({**entry, "time_us": len(self.trace), "frames": list(stack)})

    def segment_entries(self):
        for address, total in self.segments.items():
            size, stack = self.live.get(address, (0, []))
            used = _rounded(size)
            blocks = [
                _block(address, used, size, "active_allocated", stack),
                _block(address + used, total - used, 0, "inactive", []),
            ]
            yield {
                "device": self.index,
                "address": address,
                "total_size": total,
                "segment_pool_id": (0, 0),
                "is_expandable": False,
                "blocks": [block for block in blocks if block["size"]],
            }


def _rounded(size):
    return -(-size // 512) * 512


def _block(address, size, requested, state, stack):
    return {
        "address": address,
        "size": size,
        "requested_size": requested,
        "state": state,
        "frames": list(stack),
    }


def snapshot(*gpus, max_entries=None):
    traces = [[] for _ in range(max(gpu.index for gpu in gpus) + 1)]
    for gpu in gpus:
        traces[gpu.index] = list(deque(gpu.trace, maxlen=max_entries))
    segments = [segment for gpu in gpus for segment in gpu.segment_entries()]
    return {"segments": segments, "device_traces": traces}


def save(folder, content, protocol=4):
    path = folder / "snapshot.pickle"
    path.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content, protocol))
    return path


def train(steps, each_step=None, *, layers=6, gpu=None, backward=BACKWARD):
    """An Adam training loop. `each_step(gpu, step)` adds whatever a test is about."""
    gpu = gpu or Gpu()
    for _ in range(layers):
        gpu.alloc(MIB, TO_DEVICE)
    gradients, last_loss = [], []
    for step in range(steps):
        batch = gpu.alloc(64 * KIB, main(19))
        gpu.free(*gradients)
        activations = []
        for _ in range(layers):
            scratch = gpu.alloc(MIB // 2, forward(11))
            activations.append(gpu.alloc(4 * MIB, forward(12)))
            gpu.free(scratch)
        loss = gpu.alloc(4, main(21))
        gpu.free(*last_loss)
        last_loss, gradients = [loss], []
        for activation in reversed(activations):
            gradients.append(gpu.alloc(MIB, backward))
            gpu.free(activation)
        for _ in range(2 * layers if step == 0 else 0):
            gpu.alloc(MIB, OPTIMIZER)
        gpu.free(*[gpu.alloc(MIB, OPTIMIZER) for _ in range(2)])
        if each_step:
            each_step(gpu, step)
        gpu.free(batch)
    return gpu


def keep(size, line=25, when=lambda step: True):
    return lambda gpu, step: when(step) and gpu.alloc(size, main(line))
