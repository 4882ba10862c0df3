"""What a user asks for. A specification is plain JSON and needs no connection."""

from sqlirt.spec.methods import EM, METHODS, Auto, Gibbs, Method, method_from_dict
from sqlirt.spec.model import Model
from sqlirt.spec.policy import Policy
from sqlirt.spec.resources import Resources
from sqlirt.spec.votes import Votes

__all__ = [
    "EM",
    "METHODS",
    "Auto",
    "Gibbs",
    "Method",
    "Model",
    "Policy",
    "Resources",
    "Votes",
    "method_from_dict",
]
