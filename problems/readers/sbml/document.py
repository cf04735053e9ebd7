"""Opens an SBML file, and refuses one that is broken or has what we do not model."""

from pathlib import Path
from typing import Any

from problems.errors import InputError, import_extra
from problems.readers.files import require_readable
from problems.readers.sbml.markup import packages_in_effect, read_markup, require_plain_math
from problems.readers.sbml.mathml import unsupported

#: libSBML keeps the newer MathML in a package of this name.
_PART_OF_CORE = "l3v2extendedmath"


def open_sbml(path: Path) -> Any:
    """The document, which must be kept for as long as its model is used."""
    libsbml = import_extra("libsbml", "sbml")
    require_readable(path)
    markup = read_markup(path)
    if packages := packages_in_effect(markup):
        raise unsupported(" and ".join(f"the package {name}" for name in packages))
    require_plain_math(markup)
    document = libsbml.readSBMLFromFile(str(path))
    _drop_packages(document, libsbml)
    _refuse_errors(document)
    if (model := document.getModel()) is None:
        raise InputError("it holds no model.")
    features = {
        "SBML Level 1": document.getLevel() == 1,
        "algebraic rules": any(rule.isAlgebraic() for rule in model.getListOfRules()),
        "fast reactions": any(r.isSetFast() and r.getFast() for r in model.getListOfReactions()),
        "constraints": model.getNumConstraints(),
    }
    if found := [feature for feature, is_used in features.items() if is_used]:
        raise unsupported(" and ".join(found))

    for advice in ("UNITS_CONSISTENCY", "SBO_CONSISTENCY", "MODELING_PRACTICE"):
        document.setConsistencyChecks(getattr(libsbml, f"LIBSBML_CAT_{advice}"), False)
    document.checkConsistency()
    _refuse_errors(document)
    return document


def _drop_packages(document: Any, libsbml: Any) -> None:
    """With libSBML's complaints about them, as none has an effect."""
    plugins = [document.getPlugin(i) for i in range(document.getNumPlugins())]
    names = {plugin.getPackageName() for plugin in plugins} - {_PART_OF_CORE}
    for uri, prefix in [
        (p.getURI(), p.getPrefix()) for p in plugins if p.getPackageName() in names
    ]:
        document.disablePackage(uri, prefix)
    errors = map(document.getError, range(document.getNumErrors()))
    of_packages = {error.getErrorId() for error in errors if error.getPackage() in names}
    for identifier in {libsbml.RequiredPackagePresent, *of_packages}:
        document.getErrorLog().removeAll(identifier)


def _refuse_errors(document: Any) -> None:
    for error in map(document.getError, range(document.getNumErrors())):
        if error.isError() or error.isFatal():
            details = " ".join(error.getMessage().split())
            raise InputError(f"line {error.getLine()}: {error.getShortMessage()}. {details}")
