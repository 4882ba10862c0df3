-- One line an item. `dim := NULL` gives all dimensions.
CREATE OR REPLACE MACRO irt.items(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, dim, '{stamp}', term,
        kinds := ['scale', 'types'], resolve := true)),
    _extras AS (
        {if extras}
        SELECT x.item_index {extra_columns}
        FROM irt.extra_parameters x SEMI JOIN _fit f USING (serial) GROUP BY x.item_index
        {else} SELECT -1 AS item_index {no_extra_columns} {end}
    ),
    _bent AS (
        {if extras}
        SELECT item_index, 'ends' AS bent_shape, any_value(cutpoint_2) AS upper_cut
        FROM irt._cutpoints SEMI JOIN _fit f USING (serial)
        WHERE cutpoint_2 IS NOT NULL GROUP BY ALL
        {else} SELECT -1 AS item_index, '' AS bent_shape, 0e0 AS upper_cut {end}
    )
SELECT
    * EXCLUDE (
        model, version, log_likelihood, errors, minority, serial, item_index, bent_shape, upper_cut),
    coalesce(bent_shape, 'monotone') AS shape, CASE WHEN n_levels = 2 THEN upper_cut END AS cutpoint_2
FROM (
    SELECT i.* FROM irt.item_estimates i JOIN _fit f USING (serial)
    SEMI JOIN irt._items_in_term('_fit') USING (item_index)
    WHERE f.dim IS NULL OR i.dim = f.dim
) i
LEFT JOIN _extras USING (item_index) LEFT JOIN _bent USING (item_index)
ORDER BY i.item_index, i.dim;

-- One line for each step between two levels of an item. `response` is the level above it, and
-- `cutpoint` is where on `dim` that level or a higher one has even odds.
CREATE OR REPLACE MACRO irt.thresholds(m, version := NULL, as_of := NULL, dim := 1) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, irt._one(dim), '{stamp}',
    kinds := ['scale', 'types'], by_level := true))
SELECT
    t.* EXCLUDE (model, version, serial, item_index),
    CASE
        WHEN c.serial IS NOT NULL THEN c.cutpoint
        WHEN i.beta_lower > 0 OR i.beta_upper < 0 THEN t.tau / i.beta
    END AS cutpoint, c.cutpoint_2
FROM (SELECT t.* FROM irt.thresholds t SEMI JOIN _fit f USING (serial)) t
JOIN (SELECT i.* FROM irt.item_estimates i SEMI JOIN _fit f USING (serial, dim)) i
    USING (item_index)
LEFT JOIN (SELECT c.* FROM irt._cutpoints c SEMI JOIN _fit f USING (serial)) c
    USING (item_index, threshold)
ORDER BY t.item_index, t.threshold;

-- One line for each learned mean, spread, walk variance and coefficient.
CREATE OR REPLACE MACRO irt.hyperparameters(m, version := NULL, as_of := NULL) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}',
    kinds := ['scale', 'types']))
SELECT h.* EXCLUDE (model, version, serial, position)
FROM irt.hyperparameters h SEMI JOIN _fit f USING (serial)
ORDER BY h.position;

-- One line for each numeric covariate, and each level of a categorical one.
CREATE OR REPLACE MACRO irt.coefficients(m, version := NULL, as_of := NULL, dim := 1) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, dim, '{stamp}'))
SELECT h.* EXCLUDE (model, version, name, serial, position)
FROM irt.hyperparameters h JOIN _fit f USING (serial)
WHERE h.covariate IS NOT NULL AND (f.dim IS NULL OR h.dim = f.dim)
ORDER BY h.position;
