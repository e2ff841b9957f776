"""What a model's error is read against."""

from seqtheory.core.model import Model
from seqtheory.core.norm import Norm
from seqtheory.core.problem import Details, Problem


def references(problem: Problem, norm: Norm, model: Model) -> Details:
    """Extra columns of the table, stored with the model's measurement."""
    return {}
