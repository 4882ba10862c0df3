-- One line for each subject and item, at the posterior means. In a dynamic model an item of one
-- term meets that term's subjects. `probability` is that of yes, or of an ordinal item's highest
-- level; `probabilities` has every level's, lowest first; `expected` is the mean level, from 0.
CREATE OR REPLACE MACRO irt.predict(
    m, version := NULL, as_of := NULL, subject := NULL, item := NULL, term := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, NULL, '{stamp}', term, given := subject, also := item)
    ),
    _chosen AS (FROM irt._points_of('_fit', true)),
    _rows AS MATERIALIZED (FROM irt._vectors('_chosen')),
    _named AS MATERIALIZED (
        SELECT i.item, i.term, i.slopes, i.thresholds
        FROM irt._item_parameters i JOIN _fit f USING (serial)
        WHERE f.given[2] IS NULL OR i.item = f.given[2]
    ),
    _checked AS MATERIALIZED (
        SELECT CASE WHEN (SELECT count(*) FROM _named) > 0 THEN f.link = 'logit' ELSE error(concat(
            'This version has no item ''', f.given[2], '''. Give a key from its items; ',
            'the table dropped lists those left out.')) END AS is_logit
        FROM _fit f
    ),
    -- Paired with NULL, an item meets every line; paired with a term, only those of the term.
    _offered AS (
        SELECT i.*, t.term AS meets FROM _named i, (SELECT DISTINCT r.term FROM _rows r) t
        WHERE i.term IS NULL OR t.term IS NULL OR i.term = t.term
    ),
    _pairs AS (
        SELECT
            r.subject, coalesce(r.term, i.term) AS term, i.item, i.thresholds, c.is_logit,
            list_dot_product(i.slopes, r.thetas) AS eta
        FROM _rows r JOIN _offered i ON r.term IS NOT DISTINCT FROM i.meets, _checked c
    ),
    _tails AS (
        SELECT p.subject, p.term, p.item, list_transform(
            list_transform(p.thresholds, lambda tau: p.eta - tau),
            lambda x: CASE WHEN p.is_logit THEN 1 / (1 + exp(-x)) ELSE irt._normal_cdf(x) END
        ) AS at_least
        FROM _pairs p
    )
SELECT
    t.subject, t.term, t.item, t.at_least[-1] AS probability, list_sum(t.at_least) AS expected,
    list_transform(
        list_append(t.at_least, 0), lambda above, k: coalesce(t.at_least[k - 1], 1) - above
    ) AS probabilities
FROM _tails t;
