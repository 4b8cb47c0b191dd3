"""The 95% interval of one score, where each person gives several probes."""

from scipy import special

_TAIL = 0.025


def clustered_interval(score: float, resampled_deviation: float, people: int, probes: int) -> tuple[float, float]:
    """Korn and Graubard's (1998): the exact binomial interval, for as many trials as the probes are worth.

    Percentiles of the resampled scores would be too narrow for few people, and have no width at 100. All in per cent.
    """
    if people < 2:
        return 0.0, 100.0
    share, variance = min(max(score / 100, 0), 1), (resampled_deviation / 100) ** 2 * people / (people - 1)
    trials = min(share * (1 - share) / variance, probes) if variance and 0 < share < 1 else probes
    trials *= (special.stdtrit(probes - 1, _TAIL) / special.stdtrit(people - 1, _TAIL)) ** 2
    hits, misses = share * trials, (1 - share) * trials
    low = special.betaincinv(hits, misses + 1, _TAIL) if hits else 0
    high = special.betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1
    return 100 * float(low), 100 * float(high)
