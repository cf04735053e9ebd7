"""ROS3: order 3 in three stages, of which the last two share their rates. It is L-stable.

Sandu et al. (1997), Benchmarking stiff ODE solvers for atmospheric chemistry problems II.
They give no interpolant. This one is the quadratic that has order 2 both in slow components and
in stiff ones that follow them.
"""

from problems.solvers.schemes.scheme import Scheme

_GAMMA = 0.43586652150845899
ROS3 = Scheme(
    order=3,
    gamma=_GAMMA,
    nodes=(0.0, _GAMMA, _GAMMA),
    drifts=(_GAMMA, 0.24291996454816808, 2.185138002766406),
    a=((), (1.0,), (1.0,)),
    c=((), (-1.0156171083877702,), (4.0759956452537699, 9.2076794298330791)),
    m=(1.0, 6.1697947043828245, -0.42772256543218573),
    e=(0.5, -2.9079558716805469, 0.22354069897811569),
    most_foldings=0.75,
    p=(2.732707273308838, -5.308808781352466, 0.04508640979033307),
)
