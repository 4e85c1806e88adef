"""Templates in which every value is escaped."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def templates(package: str) -> Environment:
    """A package's own, which may include the report's style."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("zoo.report")])
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
