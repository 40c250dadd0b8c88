"""Which steps are recorded."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    ranges: tuple[tuple[int, int], ...] | None = None
    """First and last steps, both included."""
    every: int | None = None

    def __post_init__(self) -> None:
        if self.ranges is not None and self.every is not None:
            raise ValueError("Give steps or every, not both.")
        if self.every is not None and self.every < 1:
            raise ValueError(f"every must be at least 1, not {self.every}.")
        if self.ranges is not None and (not self.ranges or min(self.ranges)[0] < 1):
            raise ValueError("steps must list at least one step, and steps count from 1.")

    def includes(self, step: int) -> bool:
        if step < 1:
            return False
        if self.ranges is not None:
            return any(first <= step <= last for first, last in self.ranges)
        if self.every is not None:
            return step == 1 or step % self.every == 0
        return step.bit_count() == 1

    def first_after(self, step: int) -> int | None:
        """Of the steps that were asked for by number."""
        return min((max(first, step + 1) for first, last in self.ranges or () if last > step), default=None)

    def ends_before(self, step: int) -> bool:
        return self.ranges is not None and all(last < step for _, last in self.ranges)
