from sqlirt.api.estimate import estimate
from sqlirt.api.simulate import simulate
from sqlirt.api.store import Store, connect
from sqlirt.api.version import Version
from sqlirt.errors import SqlirtError
from sqlirt.spec import EM, Auto, Gibbs, Model, Votes

__all__ = [
    "EM",
    "Auto",
    "Gibbs",
    "Model",
    "SqlirtError",
    "Store",
    "Version",
    "Votes",
    "connect",
    "estimate",
    "simulate",
]
