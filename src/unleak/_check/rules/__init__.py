"""One small rule for each kind of fault. Every module here is imported, and so needs no listing."""

import pkgutil
from importlib import import_module

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
