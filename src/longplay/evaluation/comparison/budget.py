"""Share one training budget among several fits."""


class Budget:
    """Each fit gets an equal share of what is left, so time that one does not need passes on.

    >>> budget = Budget(seconds=30, fits=3)
    >>> budget.share()
    10.0
    >>> budget.spend(4)
    >>> budget.share()
    13.0
    """

    def __init__(self, seconds: float | None, fits: int) -> None:
        self.seconds, self.fits = seconds, fits

    def share(self) -> float | None:
        return None if self.seconds is None else max(self.seconds / max(self.fits, 1), 1e-3)

    def spend(self, seconds: float, counted: bool = True) -> None:
        self.fits -= counted
        if self.seconds is not None:
            self.seconds -= seconds
