-- Votes, subjects and items that the model describes badly, worst first.

-- Each ideal point's labels, and its place on the fit's `dim` or else the first.
CREATE OR REPLACE MACRO irt._labelled(fit) AS TABLE
SELECT p.point, p.subject, p.name, p.term, p.party, p.theta, p.n_votes
FROM irt.ideal_points p JOIN query_table(fit) f USING (serial)
WHERE p.dim = coalesce(f.dim, 1);

-- The `n` votes that were least probable, given all the others.
CREATE OR REPLACE MACRO irt._surprising_votes(fit, residuals, n) AS TABLE
WITH
    _count AS MATERIALIZED (SELECT irt._whole(n, 'n', 1, 500000) AS _n),
    _worst AS (
        SELECT unnest(min({
            log_p: log_p, point: point, item_index: item_index, level: level, likeliest: likeliest
        }, _n), recursive := true)
        FROM query_table(residuals), _count
    )
SELECT
    p.subject, p.name, p.party, coalesce(p.term, i.term) AS term, i.item,
    i.codes[w.level + 1][1] AS response, i.codes[w.likeliest][1] AS expected_response,
    exp(w.log_p) AS probability, p.theta
FROM _worst w
JOIN irt._labelled(fit) p USING (point) JOIN irt._items_of(fit) i USING (item_index)
ORDER BY w.log_p, point, item_index;

CREATE OR REPLACE MACRO irt.surprising_votes(
    m, version := NULL, as_of := NULL, n := 100, subject := NULL, item := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, NULL, '{stamp}', given := subject, also := item,
        by_level := true)
    ),
    _each_vote AS (FROM irt._residuals('_fit'))
FROM irt._surprising_votes('_fit', '_each_vote', n);

-- One line for each line of `scores` with votes. `z` says how far the record's log likelihood
-- falls short of its expectation (Drasgow's lz, with its sign turned), allowing for skewness.
CREATE OR REPLACE MACRO irt._subject_misfit(fit, residuals) AS TABLE
WITH
    _sums AS (
        SELECT
            point, sum(residual * residual) / sum(variance) AS infit,
            avg(residual * residual / variance) AS outfit, sum(-log_p - m1) AS excess,
            greatest(sum(m2 - m1 * m1), 1e-12) AS k2,
            greatest(sum(m3 - 3 * m1 * m2 + 2 * m1 * m1 * m1), 0) AS k3
        FROM query_table(residuals) GROUP BY point
    ),
    _scored AS (SELECT *, excess / sqrt(k2 + greatest(excess, 0) * k3 / (3 * k2)) AS z FROM _sums)
SELECT p.subject, p.name, p.term, p.party, p.theta, p.n_votes, infit, outfit, z, z > 3 AS misfit
FROM _scored JOIN irt._labelled(fit) p USING (point)
ORDER BY z DESC, point;

CREATE OR REPLACE MACRO irt.subject_misfit(m, version := NULL, as_of := NULL) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}', by_level := true)),
    _each_vote AS (FROM irt._residuals('_fit'))
FROM irt._subject_misfit('_fit', '_each_vote');

-- One line an item. Its votes fall into bins of the predictor, and `z` is the chi-square of their
-- residuals as a normal deviate. `gap` is the part of their root mean square that exceeds chance,
-- as a share of the item's range of levels.
CREATE OR REPLACE MACRO irt._item_misfit(fit, residuals) AS TABLE
WITH
    _sizes AS (
        SELECT item_index, i.item, i.term, n_votes, n_levels
        FROM irt.item_estimates i SEMI JOIN query_table(fit) f USING (serial) WHERE i.dim = 1
    ),
    -- An expectation takes the predictor for normal, and may be off by `leeway` for each step between
    -- levels where it is vague. The 0.15 was set by trial on short surveys, and
    -- tests/checks/test_misfit.py guards it.
    _binned AS (
        SELECT
            item_index, weight, residual, variance, leeway,
            ntile(n_bins) OVER (PARTITION BY item_index ORDER BY place, point) AS bin
        FROM (
            SELECT
                point, item_index, weight, residual, variance, eta + jitter AS place,
                0.15e0 * steps * predictor_variance / (1 + predictor_variance) AS leeway,
                least(greatest(item_votes // 10, 2), 10) AS n_bins
            FROM query_table(residuals) WHERE weight > 0
        )
    ),
    _cells AS (
        SELECT
            item_index, sum(weight) AS mass, sum(weight * residual) AS excess,
            sum(weight * weight * variance) + sum(weight * leeway) ** 2 AS noise,
            sum(weight * weight) / mass AS step,
            sum(weight * residual * residual) AS squares, sum(weight * variance) AS variances,
            sum(weight * residual * residual / variance) AS ratios
        FROM _binned GROUP BY item_index, bin
    ),
    -- The second term of the denominator is Bernstein's: a lone vote in a sure bin is no proof.
    _sums AS (
        SELECT
            item_index, sum(squares) / sum(variances) AS infit, sum(ratios) / sum(mass) AS outfit,
            sum(excess * excess / (noise + step * abs(excess) / 3)) AS chi_square,
            greatest(count(*) - 1, 1) AS degrees,
            sqrt(greatest(sum((excess * excess - noise) / mass) / sum(mass), 0)) AS distance
        FROM _cells GROUP BY item_index
    ),
    _scored AS (
        SELECT
            *, 2 / (9 * degrees) AS shrink, distance / (n_levels - 1) AS gap,
            (cbrt(chi_square / degrees) - 1 + shrink) / sqrt(shrink) AS z
        FROM _sizes LEFT JOIN _sums USING (item_index)
    )
SELECT
    s.item, s.term, n_votes, infit, outfit, gap, z, coalesce(z > 3 AND gap > 0.05, false) AS misfit
FROM _scored s
ORDER BY z DESC, item_index;

CREATE OR REPLACE MACRO irt.item_misfit(m, version := NULL, as_of := NULL) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}', by_level := true)),
    _each_vote AS (FROM irt._residuals('_fit'))
FROM irt._item_misfit('_fit', '_each_vote');
