"""The functions that KPP provides, in the terms of its own expressions.

The formulas are those of its util/UserRateLaws.f90 and util/UpdateSun.f90, versions 2 and 3.
"""

import re

_AIR = "1e6 * CFACTOR"
_LIMITS = "k0 * (300 / T)**n * air, kinf * (300 / T)**m, fc"
_ACTIVATION = "T air k0 n kinf m a b"

#: name -> (its arguments, its value). Names that start with _ serve the others.
RATE_LAWS = {
    "ARR": ("a b c", "a * exp(-b / TEMP) * (TEMP / 300)**c"),
    "ARR_ABC": ("a b c", "ARR(a, b, c)"),
    "ARR_AB": ("a b", "a * exp(-b / TEMP)"),
    "ARR_AC": ("a c", "a * (TEMP / 300)**c"),
    "ARR2": ("a b", "a * exp(b / TEMP)"),
    "EP2": (
        "a0 b0 a2 b2 a3 b3",
        f"ARR_AB(a0, b0) + _LINDEMANN(ARR_AB(a3, b3) * {_AIR}, ARR_AB(a2, b2))",
    ),
    "EP3": ("a1 b1 a2 b2", f"ARR_AB(a1, b1) + ARR_AB(a2, b2) * {_AIR}"),
    "FALL": ("a0 b0 c0 a1 b1 c1 fc", f"_TROE(ARR(a0, b0, c0) * {_AIR}, ARR(a1, b1, c1), fc, 1)"),
    "K_3RD": ("T air k0 n kinf m fc", f"_TROE({_LIMITS}, 1)"),
    "K_3RD_IUPAC": ("T air k0 n kinf m fc", f"_TROE({_LIMITS}, 0.75 - 1.27 * log10(fc))"),
    **{
        f"K3RD_{name}": ("air k0 n kinf m fc", f"{law}(TEMP, air, k0, n, kinf, m, fc)")
        for name, law in (("JPL", "K_3RD"), ("IUPAC", "K_3RD_IUPAC"))
    },
    "_ASSOC": (_ACTIVATION, "_TROE(k0 * (298 / T)**n * air, kinf * (298 / T)**m, 0.6, 1)"),
    "_DISSOC": (
        _ACTIVATION,
        "a * exp(-b / T) * (1 - _ASSOC(T, air, k0, n, kinf, m, a, b) / (kinf * (298 / T)**m))",
    ),
    "K_ARR": ("k298 b T", "k298 * exp(b * (1 / T - 3.3540e-3))"),
    "_LINDEMANN": ("low high", "low / (1 + low / high)"),
    "_TROE": (
        "low high fc width",
        "_LINDEMANN(low, high) * fc**(1 / (1 + (log10(low / high) / width)**2))",
    ),
    "POW": ("x y", "x**y"),
    **dict.fromkeys(("DBLE", "REAL", "FLOAT", "DFLOAT", "DOUBLE"), ("x", "x")),
    **dict.fromkeys(("INT", "IFIX", "IDINT", "AINT", "TRUNC"), ("x", "_IF(x, floor(x), ceil(x))")),
    **dict.fromkeys(
        ("NINT", "IDNINT", "ANINT", "ROUND"), ("x", "_IF(x, floor(x + .5), ceil(x - .5))")
    ),
    **dict.fromkeys(
        ("MOD", "DMOD", "AMOD", "FMOD", "REM"),
        ("x y", "_IF(x, MODULO(x, fabs(y)), -MODULO(-x, fabs(y)))"),
    ),
    # Integers divide exactly, and x / y may fall just short of a whole number; hence the half.
    "_QUOTIENT": ("x y", "_IF(x * y, 1, -1) * floor((fabs(x) + .5) / fabs(y))"),
    "_REMAINDER": ("x y", "x - y * _QUOTIENT(x, y)"),
    "_MODULO": ("x y", "x - y * floor((x + _IF(y, .5, -.5)) / y)"),
}
#: Its value is an array, with these two elements. Before KPP 3, it took the temperature too.
ACTIVATION = re.compile(r"\bk(?P<old>_)?3rd_jpl_activation(?:_[sd]p)? ?\(", re.IGNORECASE)
CHANNELS = {"ASSOC": 1, "DISSOC": 2}

#: Fortran's, C's and Matlab's names -> (ours, the number of arguments, or None for two or more)
INTRINSICS: dict[str, tuple[str, int | None]] = {
    **{
        f"{precision}{name.upper()}": (name, 1)
        for name in "exp log log10 sqrt abs sin cos tan asin acos atan sinh cosh tanh".split()  # noqa: SIM905
        for precision in ("", "D")
    },
    **{
        spelling.format(name.upper()): (name, None)
        for name in ("min", "max")
        for spelling in ("{}", "F{}", "D{}1", "A{}1")
    },
    "ALOG": ("log", 1),
    "ALOG10": ("log10", 1),
    **dict.fromkeys(("FABS", "IABS"), ("abs", 1)),
    **{f"{name.upper()}0": (name, None) for name in ("min", "max")},
    "FLOOR": ("floor", 1),
    "MODULO": ("mod", 2),
    **dict.fromkeys(("CEIL", "CEILING"), ("ceil", 1)),
    "_IF": ("where", 3),
}
#: What stands in for these when all arguments are integers.
OF_INTEGERS = {"MOD": "_REMAINDER", "MODULO": "_MODULO"}
#: In Fortran, the first give an integer, and the second do if all their arguments are integers.
GIVE_INTEGERS = ("INT", "IFIX", "IDINT", "NINT", "IDNINT", "FLOOR", "CEILING")
KEEP_INTEGERS = ("ABS", "IABS", "MIN", "MAX", "MIN0", "MAX0", "MOD", "MODULO")
#: Their second argument only chooses a precision.
TAKE_A_KIND = ("REAL", "INT", "NINT", "AINT", "ANINT", "FLOOR", "CEILING")

_FROM_NOON = "((mod(t, 86400) - 43200) / 27000)"
#: As a problem file would write it: 1 at noon, and 0 from 19:30 to 4:30. KPP has (1 + cos x) / 2;
#: the equal square shows that no rate is negative.
SUN = f"where(1 - {_FROM_NOON}**2, cos(1.5707963267948966 * {_FROM_NOON}**2)**2, 0)"
