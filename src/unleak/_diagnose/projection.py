"""When a rate of growth uses up the device, the container or the open files."""

from __future__ import annotations

from .._record.events import NODE_BYTES, Device
from .._report.model import Finding, Projection
from .process import Watched


def project(finding: Finding, watched: Watched, seconds_per_step: float | None) -> None:
    """Sets the finding's projection to whichever runs out first."""
    if not watched.samples:
        return
    last, job = watched.samples[-1], watched.job
    storage = finding.bytes_per_step or 0
    host = (finding.nodes_per_step or 0) * NODE_BYTES + (finding.other_bytes_per_step or 0)
    options = []
    device = next((each for each in watched.log.all(Device) if each.name == finding.device), None)
    if device and device.total_bytes and device.name in last.devices:
        used = last.devices[device.name].allocated
        # With no storage to its name, growth on a device is whatever else was counted there.
        options.append(_when(device.name, device.total_bytes, used, storage or host))
    else:
        host += storage
    if job and job.memory_bytes:
        owner = "the container's" if job.memory_scope == "container" else "this machine's"
        options.append(_when(f"{owner} memory", job.memory_bytes, last.resident or 0, host))
    if limit := watched.role.descriptor_limit:
        rate = finding.descriptors_per_step or 0
        if files := _when("the open files allowed", limit, last.descriptors or 0, rate):
            files.unit = "descriptors"
            options.append(files)
    soonest = min(filter(None, options), key=lambda each: each.steps, default=None)
    if soonest and seconds_per_step:
        soonest.seconds = round(soonest.steps * seconds_per_step, 1)
    finding.projection = soonest


def _when(resource: str, capacity: int, used: int, rate: float) -> Projection | None:
    if rate <= 0:
        return None
    steps = max(capacity - used, 0) / rate
    # Two digits are all that a rate can promise.
    return Projection(resource, capacity, int(float(f"{steps:.2g}")))
