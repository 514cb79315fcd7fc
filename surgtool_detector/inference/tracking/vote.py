"""A steady answer from noisy ones."""


class Vote:
    """A running vote, in which old ballots fade. A copy goes its own way."""

    def __init__(self, half_life: float, majority: float = 1.0) -> None:
        """`half_life` is in seconds. A rival needs over `majority` times the winner's votes."""
        self._half_life, self._majority = half_life, majority
        self._votes: dict[str, float] = {}
        self.winner = ''

    def cast(self, name: str, weight: float, elapsed: float) -> None:
        """Count a ballot, `elapsed` seconds after the one before."""
        fade = 0.5 ** (elapsed / self._half_life)
        votes = self._votes = {each: count * fade for each, count in self._votes.items()}
        votes[name] = votes.get(name, 0.0) + weight
        if not self.winner or votes[name] > self._majority * votes[self.winner]:
            self.winner = name
