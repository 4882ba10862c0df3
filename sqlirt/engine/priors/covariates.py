"""The covariates of a model's prior, from the labels of its rows."""

import numpy as np
import polars as pl

from sqlirt.data import Dataset
from sqlirt.data.design import Column, Covariate, Design, design
from sqlirt.engine.naming import label_of
from sqlirt.spec import Model


def design_of(dataset: Dataset, model: Model) -> tuple[Design, list[Column]]:
    given = model.covariates or ()
    kinds = given if isinstance(given, dict) else dict.fromkeys(given, "auto")
    covariates = []
    for name, kind in kinds.items():
        label = label_of(dataset, name, "covariates")
        label = _carried_over_gaps(label, dataset.rows) if model.is_dynamic else label
        is_coded = label.name in ("party", "ideology", *dataset.value_labels)
        is_numeric = kind == "numeric" or (
            kind == "auto" and label.name in dataset.numeric_attributes and not is_coded
        )
        texts = dataset.value_labels.get(label.name, {})
        covariates.append(Covariate(name, label, is_numeric, texts))
    return design(covariates, dataset.folder)


def _carried_over_gaps(label: pl.Series, rows: pl.DataFrame) -> pl.Series:
    last_with_votes = np.where(rows["n_votes"].to_numpy() > 0, np.arange(len(rows)), 0)
    return label.gather(np.maximum.accumulate(last_with_votes))
