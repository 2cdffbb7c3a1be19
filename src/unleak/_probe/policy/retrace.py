"""When memory stands so far above anything traced that one more step is worth a trace."""

from __future__ import annotations

from ..._record.events import Sample

_NOTABLE_SHARE, _NOTABLE_SHARE_IN_A_LEAK = 0.25, 1.5  # A leak raises the peak all the time.
_HIGH_WATER_NOISE, _HIGH_WATER_BACK_OFF = 16 << 20, 3  # Resident size wanders.
_HEAP_NOISE = 1 << 20  # A peak that is higher by less is not worth a trace.


class Retrace:
    def __init__(self) -> None:
        self._first_pressure = self._traced_pressure = 0
        self._traced_high_water: int | None = None
        self._noise = _HIGH_WATER_NOISE
        self._highest_at_last_rise = 0
        self.has_begun = False
        """The trace that was due. It counts even if it is cut off before its step ends."""

    def note(self, sample: Sample, pressure: int, *, was_traced: bool) -> None:
        self._first_pressure = self._first_pressure or pressure
        if was_traced or self.has_begun:
            self.has_begun = False
            self._traced_high_water = _high_water(sample)
            self._traced_pressure = max(self._traced_pressure, pressure)

    def is_due(self, sample: Sample, pressure: int, highest: int, *, leaks: bool) -> bool:
        """`highest` is the highest peak that any trace has seen."""
        if self._traced_high_water is None:
            return False
        notable = _NOTABLE_SHARE * highest
        if leaks:  # What a suspect adds to the peak is known from its gauge.
            kept = self._traced_pressure - self._first_pressure  # Nodes too, which no trace counts.
            notable = _NOTABLE_SHARE_IN_A_LEAK * max(highest, kept)
        if highest > (1 + _NOTABLE_SHARE) * self._highest_at_last_rise:
            self._noise = _HIGH_WATER_NOISE
        if _high_water(sample) - self._traced_high_water > max(notable, self._noise):
            # A fragmenting heap raises the resident peak again and again, with no more tensors.
            self._noise *= _HIGH_WATER_BACK_OFF
            self._highest_at_last_rise = highest
            return True
        return pressure - self._traced_pressure > max(notable, _HEAP_NOISE)


def _high_water(sample: Sample) -> int:
    return sum(each.peak for each in sample.devices.values()) or sample.resident_peak or 0
