"""The release number, apart from `explorer/__init__.py` so that any layer may import it."""

__version__ = "0.1.0"
