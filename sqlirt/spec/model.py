"""The statistical model: likelihood, priors, and what fixes sign and scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlirt import likelihoods
from sqlirt.errors import SqlirtError
from sqlirt.limits import MAX_CLASSES, MAX_DIMS, MAX_STARTS
from sqlirt.spec import parsers
from sqlirt.spec.settings import check_choices, setting
from sqlirt.spec.values import (
    from_keywords,
    is_number,
    key_text,
    one_of,
    positive_number,
    whole_number,
)

# Picks subjects by their labels, as in {"party": 200}, or one item, as in {"item": "wall"}.
Selector = Mapping[str, Any]

# The settings that any mixture takes, and those that it takes besides with a spatial type.
_OF_MIXTURES = ("classes", "inattentive", "starts", "dims", "keep_unanimous")
_OF_TYPES = ("link", "item_sd", "positive")


@dataclass(frozen=True, kw_only=True)
class Model:
    """An item response model. Keys and labels are turned into the store's text."""

    likelihood: str = setting(
        "cumulative",
        "How a response arises.",
        choices=[*likelihoods.NAMES, *likelihoods.OCCURRENCE_NAMES],
    )
    link: str = setting(
        None,
        "The link function. By default probit, or the only one that the likelihood has.",
        choices=[*likelihoods.LINK_NAMES, "log"],
    )
    parameters: int = setting(2, "With 1, all items share one slope.", choices=(1, 2))
    item_sd: float | str | None = setting(
        None, "A fixed prior SD of items, or pooled. By default, learned.", "SD"
    )
    positive: Selector | Sequence[Selector] | None = setting(
        None, "Who is on the positive side: party=200.", "KEY=VALUE", parser=parsers.selectors
    )
    signs: Mapping[Any, int] | int | None = setting(
        None, "Known signs of slopes: ITEM=1, ITEM=-1, or 1 for all.", parser=parsers.number_each
    )
    scale: str = setting(
        "standard", "What fixes the origin and unit.", choices=("standard", "prior")
    )
    subject_priors: Mapping[Any, Any] | None = setting(
        None,
        "A mean and a variance, as in Black=-2,0.1.",
        "PRIOR",
        parser=parsers.one_or_each(parsers.numbers),
    )
    keep_unanimous: bool | None = setting(
        None, "Fit unanimous items. By default, those with few votes."
    )
    dims: int = setting(None, "The number of dimensions. By default 1, or 0 with classes.")
    loadings: Mapping[str, Any] | str | None = setting(
        None,
        "Named dimensions: NAME=PATTERNS for each, or an attribute of the items.",
        parser=parsers.loadings,
    )
    anchors: Sequence[Selector] | None = setting(
        None, "Fixes one axis; once for each dimension.", "KEY=VALUE", parser=parsers.selectors
    )
    walk_variance: float | Mapping[Any, float] | str | None = setting(
        None, "A number, SUBJECT=NUMBER, or learned.", "VARIANCE", parser=parsers.number_each
    )
    covariates: Sequence[str] | Mapping[str, str] | None = setting(
        None, "Labels that move the prior mean of theta.", "LABELS", parser=parsers.covariates
    )
    classes: int | None = setting(None, "Latent classes. With dims=1, beside spatial subjects.")
    inattentive: bool = setting(False, "Add a type that answers at random.")
    starts: int | None = setting(None, "Random starts for classes. By default, as many as needed.")

    def __post_init__(self) -> None:
        check_choices(self)
        one_of("keep_unanimous", self.keep_unanimous, (None, False, True))
        one_of("inattentive", self.inattentive, (False, True))
        fewest_dims = int(self.classes is None)
        loadings = _loadings(self.loadings)
        dims = fewest_dims if self.dims is None else self.dims
        if loadings and (self.classes or self.inattentive):
            raise SqlirtError("loadings is not built for classes or types. Leave one out.")
        if loadings:  # an attribute's values are counted once the items are read
            named = 1 if isinstance(loadings, str) else len(loadings)
            if dims not in (1, named):
                raise SqlirtError(
                    f"dims is {dims}, and loadings sets the dimensions. Leave dims out."
                )
            dims = named
        tidy = {
            "link": self.link or (self.occurrence.link if self.occurrence else "probit"),
            "dims": whole_number("dims", dims, fewest_dims, MAX_DIMS),
            "classes": _count("classes", self.classes, MAX_CLASSES),
            "starts": _count("starts", self.starts, MAX_STARTS),
            "loadings": loadings,
            "item_sd": _item_sd(self.item_sd),
            "positive": _positive(self.positive),
            "anchors": _selectors("anchors", self.anchors) or None,
            "signs": _signs(self.signs),
            "subject_priors": _subject_priors(self.subject_priors, bool(loadings)),
            "walk_variance": _walk_variance(self.walk_variance),
            "covariates": _covariates(self.covariates),
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        self._check_combination()

    @property
    def response_function(self) -> "likelihoods.Likelihood":
        """The likelihood, with its link."""
        return likelihoods.likelihood_of(self.likelihood, self.link)

    @property
    def occurrence(self) -> "likelihoods.Occurrence | None":
        """The likelihood, where it is one under which an absent pair is a zero."""
        return likelihoods.OCCURRENCES.get(self.likelihood)

    @property
    def is_dynamic(self) -> bool:
        return self.walk_variance is not None

    @property
    def is_mixture(self) -> bool:
        return self.classes is not None or self.inattentive

    @property
    def components(self) -> str:
        """Those of a mixture, in words."""
        latent = f"{self.classes} latent class{'es' * (self.classes != 1)}"
        parts = {latent: self.classes, "a spatial type": self.dims}
        *others, last = [
            p for p, has in (parts | {"an inattentive type": self.inattentive}).items() if has
        ]
        return f"{', '.join(others)} and {last}" if others else last

    @property
    def has_sided_prior(self) -> bool:
        """Whether a subject's prior has a mean other than zero."""
        priors = (self.subject_priors or {}).values()
        pairs = (
            p for each in priors for p in (each.values() if isinstance(each, dict) else [each])
        )
        return any(mean for mean, _ in pairs)

    @property
    def selectors(self) -> list[dict[str, str]]:
        """What `anchors` or `positive` names for each dimension, from the first on."""
        return _selectors("positive", self.anchors or self.positive)

    @property
    def label_names(self) -> list[str]:
        """The labels of subjects that the model refers to, which a read must bring along."""
        names = [name for selector in self.selectors for name in selector]
        names += list(self.covariates or ())
        return [name for name in dict.fromkeys(names) if name not in ("subject", "item", "term")]

    def refuse_mixture(self, what: str) -> None:
        if self.is_mixture:
            raise SqlirtError(
                f"{what} is not built for latent classes or types. Check those with held_out and "
                "class_gain."
            )

    def need_plain_votes(self, what: str) -> None:
        """For a check that takes each vote for a level of its item, at one ideal point."""
        self.refuse_mixture(what)
        if self.occurrence:
            raise SqlirtError(
                f"{what} is not built for the likelihood {self.likelihood!r}. Check such a model "
                "with held_out and dimension_gain."
            )

    @property
    def item_label_names(self) -> list[str]:
        """The same of items."""
        return [self.loadings] if isinstance(self.loadings, str) else []

    def to_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_dict(cls, keywords: Mapping[str, Any]) -> "Model":
        return from_keywords(cls, keywords)

    def _check_combination(self) -> None:
        if self.is_mixture:
            self._check_mixture()
        elif self.starts:
            raise SqlirtError("starts concerns latent classes. Give classes, or leave it out.")
        if self.occurrence:
            self._check_occurrence(self.occurrence)
        else:
            self.response_function.check_shape(self.dims)
            if self.parameters == 1 and self.response_function.bends:
                raise SqlirtError("Items that bend cannot share one slope. Use parameters=2.")
        if self.loadings:
            self._check_loadings()
            return
        if self.positive and self.anchors:
            raise SqlirtError("anchors fix the signs as well as the rotation. Leave out positive.")
        if len(self.selectors) > self.dims:
            raise SqlirtError(
                f"{len(self.selectors)} sides are named for {self.dims} dimension(s). "
                "Give positive or anchors at most one entry for each dimension."
            )
        if self.dims <= 1:
            return
        if self.parameters == 1:
            raise SqlirtError("One shared slope can measure only one dimension. Use parameters=2.")
        for name in ("signs", "subject_priors"):
            if getattr(self, name):
                raise SqlirtError(
                    f"{name} refers to a single axis, and dims is {self.dims}. "
                    "Fix the axes with anchors or positive instead."
                )

    def _check_occurrence(self, likelihood: "likelihoods.Occurrence") -> None:
        """Settings that it does not take must be as they are by default."""
        usual = Model().to_dict() | {"link": likelihood.link}
        free = ["likelihood", "positive", "anchors"]
        if likelihood.is_count and self.item_sd != "pooled":
            free.append("item_sd")
        for name, value in self.to_dict().items():
            if name not in free and value != usual[name]:
                raise SqlirtError(
                    f"The likelihood {self.likelihood!r} is not built for {name}={value!r}. "
                    f"Use {name}={usual[name]!r}."
                )

    def _check_loadings(self) -> None:
        usual = {"likelihood": "cumulative", "parameters": 2}
        for name in ("likelihood", "parameters", "anchors", "walk_variance", "covariates"):
            if (value := getattr(self, name)) != usual.get(name):
                raise SqlirtError(f"loadings is not built for {name}={value!r}. Leave one out.")
        if self.item_sd == "pooled":
            raise SqlirtError('loadings is not built for item_sd="pooled". Leave one out.')

    def _check_mixture(self) -> None:
        given = "classes" if self.classes else "inattentive"
        if self.dims > 1:
            raise SqlirtError(f"{given} is built for one dimension or none. Give dims=1.")
        if self.item_sd == "pooled":
            raise SqlirtError(f'item_sd="pooled" is not built for {given}. Give a number.')
        for field in fields(self):
            name = field.name
            usual = "probit" if name == "link" else field.default
            if getattr(self, name) == usual or name in _OF_MIXTURES:
                continue
            if name not in _OF_TYPES:
                raise SqlirtError(f"{name} is not built for {given}. Leave one of them out.")
            if not self.dims:
                raise SqlirtError(
                    f"{name} concerns ideal points, and latent classes have none. Leave it out, "
                    "or add spatial subjects with dims=1."
                )


def _count(name: str, value: Any, most: int) -> int | None:
    return None if value is None else whole_number(name, value, 1, most)


def _loadings(value: Any) -> dict[str, list[str]] | str | None:
    if not value or isinstance(value, str):
        return value or None
    given = _by_key(
        "loadings", value, '{"econ": ["e*"], "social": ["s*"]}, or an attribute\'s name'
    )
    if not 2 <= len(given) <= MAX_DIMS:
        raise SqlirtError(f"loadings names {len(given)} dimension(s). Give 2 to {MAX_DIMS}.")
    return {
        name: [
            key_text(key) for key in (keys if isinstance(keys, list | tuple | range) else [keys])
        ]
        for name, keys in given.items()
    }


def _item_sd(value: Any) -> float | str | None:
    if value is None or value == "learned":
        return None
    if value == "pooled":
        return value
    return positive_number("item_sd", value, ', "learned" or "pooled"')


def _selectors(name: str, value: Any) -> list[dict[str, str]]:
    if not value:
        return []
    entries = value if isinstance(value, list | tuple) else [value]
    for entry in entries:
        if not isinstance(entry, Mapping) or not entry or ("item" in entry and len(entry) > 1):
            raise SqlirtError(
                f"{name} holds {entry!r}. Name subjects by their labels, as in "
                '{"party": 200} or {"subject": "CThomas"}, or one item, as in {"item": "wall"}.'
            )
    return [{str(label): key_text(text) for label, text in entry.items()} for entry in entries]


def _positive(value: Any) -> Selector | list[dict[str, str]] | None:
    entries = _selectors("positive", value)
    return entries[0] if len(entries) == 1 else entries or None


def _by_key(name: str, value: Any, example: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise SqlirtError(f"{name} is {value!r}. Give a mapping, such as {example}.")
    return {key_text(key): entry for key, entry in value.items()}


def _signs(value: Any) -> dict[str, int] | int | None:
    if value is None:
        return None
    if is_number(value):
        one_of("signs", value, (1, -1))
        return int(value)
    signs = _by_key("signs", value, '{"wall": 1, "daca": -1}, or 1 for all items')
    for item, sign in signs.items():
        one_of(f"The sign of item {item!r}", sign, (1, -1))
    return {item: int(sign) for item, sign in signs.items()} or None


def _subject_priors(value: Any, by_dimension: bool) -> dict[str, Any] | None:
    def pair(subject: str, prior: Any) -> list[float]:
        is_pair = isinstance(prior, list | tuple) and len(prior) == 2
        if not (is_pair and all(map(is_number, prior)) and prior[1] > 0):
            raise SqlirtError(
                f"The prior of subject {subject!r} is {prior!r}. "
                "Give a mean and a variance above zero, such as (-2, 0.1)."
            )
        return [float(number) for number in prior]

    if value is None:
        return None
    return {
        subject: {key_text(name): pair(subject, each) for name, each in prior.items()}
        if by_dimension and isinstance(prior, Mapping)
        else pair(subject, prior)
        for subject, prior in _by_key("subject_priors", value, '{"Black": (-2, 0.1)}').items()
    } or None


def _walk_variance(value: Any) -> float | dict[str, float] | str | None:
    if value is None or value == "learned":
        return value
    if not isinstance(value, Mapping):
        return positive_number("walk_variance", value, ', one for each subject, or "learned"')
    return {
        key_text(subject): positive_number(f"The walk variance of {subject!r}", variance)
        for subject, variance in value.items()
    }


def _covariates(value: Any) -> list[str] | dict[str, str] | None:
    if not value:
        return None
    if isinstance(value, Mapping):
        for name, kind in value.items():
            one_of(f"The kind of covariate {name!r}", kind, ("numeric", "categorical", "auto"))
        return dict(value)
    names = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise SqlirtError(f'covariates is {value!r}. Give names of labels, such as ["party"].')
    return list(dict.fromkeys(names))
