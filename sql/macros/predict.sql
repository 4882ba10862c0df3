-- One line for each subject and item, at the posterior means. In a dynamic model an item of one
-- term meets that term's subjects. `probability` is that of yes, or of an ordinal item's highest
-- level; `probabilities` has every level's, lowest first; `expected` is the mean level, from 0.
-- Counts have only `expected`.
CREATE OR REPLACE MACRO irt.predict(
    m, version := NULL, as_of := NULL, subject := NULL, item := NULL, term := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, NULL, '{stamp}', term, given := subject, also := item,
            resolve := true)
    ),
    _chosen AS (FROM irt._points_of('_fit', true)),
    _rows AS MATERIALIZED (
        FROM irt._vectors('_chosen')
        {if occurrences}
        LEFT JOIN (FROM irt._intercepts SEMI JOIN _fit f USING (serial)) USING (point)
        {end}
    ),
    _named AS MATERIALIZED (FROM irt._items_of('_fit')),
    -- Paired with NULL, an item meets every line; paired with a term, only those of the term.
    _offered AS (
        SELECT i.*, t.term AS meets FROM _named i, (SELECT DISTINCT r.term FROM _rows r) t
        WHERE i.term IS NULL OR t.term IS NULL OR i.term = t.term
    ),
    _pairs AS (
        SELECT
            r.subject, coalesce(r.term, i.term) AS term, i.item, i.likelihood, i.link, i.thresholds,
            i.extras, list_dot_product(i.slopes, irt._features(r.thetas, i.bends)) AS eta
            {if occurrences}, r.intercept {end}
        FROM _rows r JOIN _offered i ON r.term IS NOT DISTINCT FROM i.meets
    ),
    _predicted AS (
        SELECT
            p.subject, p.term, p.item,
            {if occurrences}
            irt._occurrence_mean(p.likelihood, p.intercept + p.eta - p.thresholds[1]) AS mean, CASE
                WHEN p.intercept IS NULL THEN
            {else} NULL::DOUBLE AS mean, {end}
                    irt._probabilities(p.likelihood, p.link, p.eta, 0e0, p.thresholds, p.extras)
            {if occurrences} WHEN p.link = 'logit' THEN [1 - mean, mean] END {end} AS by_level
        FROM _pairs p
    )
SELECT
    t.subject, t.term, t.item, t.by_level[-1] AS probability,
    coalesce(t.mean, list_sum(list_transform(t.by_level, lambda p, k: p * (k - 1)))) AS expected,
    t.by_level AS probabilities
FROM _predicted t;
