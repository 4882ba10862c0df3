"""What a fit took for granted, and the user can check at a glance."""

from sqlirt.data import Dataset
from sqlirt.spec import Model

_TERMS_SHOWN = 12


def assumptions(dataset: Dataset, model: Model) -> tuple[str, ...]:
    """The order of the terms, and which side is positive."""
    return (*_order_of_terms(dataset), *([_sign(dataset, model)] if model.dims else []))


def _order_of_terms(dataset: Dataset) -> list[str]:
    if dataset.terms is None or len(terms := dataset.terms["term"].to_list()) < 2:
        return []
    if len(terms) > _TERMS_SHOWN:
        half = _TERMS_SHOWN // 2
        terms = [*terms[:half], f"({len(terms) - 2 * half:,} more)", *terms[-half:]]
    return [f"Terms, earliest first: {', '.join(terms)}."]


def _sign(dataset: Dataset, model: Model) -> str:
    def described(name: str, code: str) -> str:
        texts = dataset.value_labels.get(dataset.roles.get(name, name), {})
        is_vote = name == "item" and not model.occurrence
        return f"{'a yes on ' * is_vote}{name} {texts.get(code, code)}"

    sides = [
        " and ".join(described(name, code) for name, code in selector.items())
        for selector in model.selectors
    ]
    if sides and (
        len(sides) == 1 and "item" not in model.selectors[0] if model.loadings else model.dims == 1
    ):
        return f"The positive side is that of {sides[0]}."
    if len(sides) == 1 and model.loadings:
        return f"The positive side of its own dimension is that of {sides[0]}."
    if sides:
        named = "; ".join(f"{side} in dimension {dim}" for dim, side in enumerate(sides, 1))
        rest = " The other signs are arbitrary." * (len(sides) < model.dims)
        if isinstance(model.loadings, str):
            rest = " Any further sign is arbitrary."
        return f"The positive side is that of {named}.{rest}"
    if model.loadings and isinstance(model.signs, dict):
        return "The positive side is fixed by signs, in each dimension where they name an item."
    if model.signs or model.has_sided_prior:
        return f"The positive side is fixed by {'signs' if model.signs else 'subject_priors'}."
    return "The sign is arbitrary: nothing says which side is positive. Name one with positive."
