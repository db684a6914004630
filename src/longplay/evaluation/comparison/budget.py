"""Share one training budget among several fits."""


class Budget:
    """Time that one fit does not need passes on. Time that it overruns costs the others nothing.

    >>> budget = Budget(seconds=30, fits=3)
    >>> budget.share()
    10.0
    >>> budget.spend(4)
    >>> budget.share()
    13.0
    >>> budget.spend(25)
    >>> budget.share()
    10.0
    """

    def __init__(self, seconds: float | None, fits: int) -> None:
        self.seconds, self.fits, self.spent, self.done = seconds, fits, 0.0, 0

    def share(self) -> float | None:
        if self.seconds is None:
            return None
        rest = (self.seconds - self.spent) / max(self.fits - self.done, 1)
        return max(rest, self.seconds / max(self.fits, 1))

    def spend(self, seconds: float, counted: bool = True) -> None:
        self.spent, self.done = self.spent + seconds, self.done + counted
