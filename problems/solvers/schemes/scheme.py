"""What a table of coefficients means."""

from dataclasses import dataclass

#: Of the stages k, from the first on. Those left out are zero.
Weights = tuple[float, ...]


@dataclass(frozen=True)
class Scheme:
    """Stage i solves

    (I / (gamma h) - J) k_i = f(t + nodes_i h, y + a_i k) + c_i k / h + drifts_i h df/dt
    """

    order: int
    gamma: float
    nodes: tuple[float, ...]
    drifts: tuple[float, ...]
    a: tuple[Weights, ...]
    c: tuple[Weights, ...]
    #: The step ends at y + m k, with an error of about e k.
    m: Weights
    e: Weights
    #: The powers of e by which a mode may grow in one step. A longer step gets the mode wrong, or
    #: even damps it, and no error estimate sees that while the mode is a trace.
    most_foldings: float
    #: Within a step, y = y0 + x (y1 - y0 + (1 - x) (p k + x q k)). Stages stay bounded in a stiff
    #: component, where an interpolant through the rates would overshoot.
    p: Weights = ()
    q: Weights = ()

    @property
    def has_error_control(self) -> bool:
        return bool(self.e)
