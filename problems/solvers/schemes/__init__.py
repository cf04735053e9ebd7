"""A file for each scheme, which is a table of coefficients."""

from problems.solvers.schemes.euler import EULER
from problems.solvers.schemes.rodas import RODAS
from problems.solvers.schemes.ros3 import ROS3

SCHEMES = {"rodas": RODAS, "ros3": ROS3, "euler": EULER}
