"""Linearly implicit Euler: order 1 in one stage, L-stable, with straight lines between its steps.

It has no error estimate, so the number of its steps is fixed.
Hairer and Wanner (1996), Solving Ordinary Differential Equations II, section IV.9.
"""

from problems.solvers.schemes.scheme import Scheme

EULER = Scheme(
    order=1,
    gamma=1.0,
    nodes=(0.0,),
    drifts=(1.0,),
    a=((),),
    c=((),),
    m=(1.0,),
    e=(),
    most_foldings=0.5,
)
