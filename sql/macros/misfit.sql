-- Votes, subjects and items that the model describes badly, worst first.

-- Each ideal point's labels, and its place on the fit's `dim` or else the first.
CREATE OR REPLACE MACRO irt._labelled(fit) AS TABLE
SELECT p.point, p.subject, p.name, p.term, p.party, p.theta, p.n_votes,
    coalesce(p.term_order, 0) AS term_order
FROM irt.ideal_points p JOIN query_table(fit) f USING (serial)
WHERE p.dim = coalesce(f.dim, 1);

-- The `n` votes that were least probable, given all the others.
CREATE OR REPLACE MACRO irt.surprising_votes(
    m, version := NULL, as_of := NULL, n := 100, subject := NULL, item := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, NULL, '{stamp}', given := subject, also := item)
    ),
    _count AS MATERIALIZED (SELECT irt._whole(n, 'n', 1, 500000) AS _n),
    _worst AS (
        SELECT unnest(min({
            log_p: log_p, point: point, item_index: item_index, level: level, likeliest: likeliest
        }, _n), recursive := true)
        FROM irt._residuals('_fit'), _count
    )
SELECT
    p.subject, p.name, p.party, coalesce(p.term, i.term) AS term, i.item,
    i.codes[w.level + 1][1] AS response, i.codes[w.likeliest][1] AS expected_response,
    exp(w.log_p) AS probability, p.theta
FROM _worst w
JOIN irt._labelled('_fit') p USING (point) JOIN irt._items_of('_fit') i USING (item_index)
ORDER BY w.log_p, point, item_index;

-- One line for each line of `scores` with votes. `z` says how far the record's log likelihood
-- falls short of its expectation (Drasgow's lz, with its sign turned), allowing for skewness.
CREATE OR REPLACE MACRO irt._subject_misfit(fit) AS TABLE
WITH
    _sums AS (
        SELECT
            point, sum(residual * residual) / sum(variance) AS infit,
            avg(residual * residual / variance) AS outfit, sum(-log_p - m1) AS excess,
            greatest(sum(m2 - m1 * m1), 1e-12) AS k2,
            greatest(sum(m3 - 3 * m1 * m2 + 2 * m1 * m1 * m1), 0) AS k3
        FROM irt._residuals(fit) GROUP BY point
    ),
    _scored AS (SELECT *, excess / sqrt(k2 + greatest(excess, 0) * k3 / (3 * k2)) AS z FROM _sums)
SELECT p.subject, p.name, p.term, p.party, p.theta, p.n_votes, infit, outfit, z, z > 3 AS misfit
FROM _scored JOIN irt._labelled(fit) p USING (point)
ORDER BY z DESC, point;

CREATE OR REPLACE MACRO irt.subject_misfit(m, version := NULL, as_of := NULL) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}'))
FROM irt._subject_misfit('_fit');

-- One line an item. Its votes fall into bins of the predictor, and `z` is the chi-square of their
-- residuals as a normal deviate. `gap` is the part of their root mean square that exceeds chance,
-- as a share of the item's range of levels.
CREATE OR REPLACE MACRO irt._item_misfit(fit) AS TABLE
WITH
    _sizes AS MATERIALIZED (
        SELECT
            item_index, i.item, i.term, n_votes, n_levels,
            least(greatest(n_votes // 10, 2), 10) AS n_bins
        FROM irt.item_estimates i SEMI JOIN query_table(fit) f USING (serial) WHERE i.dim = 1
    ),
    -- An expectation takes the predictor for normal, and may be off by `leeway` where it is vague.
    _binned AS (
        SELECT
            item_index, weight, residual, variance,
            0.15e0 * (n_levels - 1) * predictor_variance / (1 + predictor_variance) AS leeway,
            ntile(n_bins) OVER (PARTITION BY item_index ORDER BY eta + jitter, point) AS bin
        FROM irt._residuals(fit) JOIN _sizes USING (item_index) WHERE weight > 0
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
WITH _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}'))
FROM irt._item_misfit('_fit');

CREATE OR REPLACE MACRO irt._percentiles() AS
[0, 0.02, 0.07, 0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85, 0.93, 0.98, 1]::DOUBLE[];

-- `places` has an `answer` of `options`, a `place` on the dimension and the `rest` of the predictor.
-- Adds the answer's log probability where a share of the votes are guesses, for seven such shares.
CREATE OR REPLACE MACRO irt._tolerant_logs(places, options) AS TABLE
WITH
    _moved AS (
        SELECT
            p.*, likelihood, link, extras, level, guess, below, above, rest + slope * place AS eta,
            0e0 AS variance
        FROM query_table(places) p JOIN query_table(options) USING (answer)
    ),
    _weighed AS (SELECT *, exp(log_p) AS p, guess - p AS gain FROM irt._likelihood('_moved'))
SELECT
    *, ln(p + 0.002e0 * gain) AS stray_1, ln(p + 0.015e0 * gain) AS stray_2,
    ln(p + 0.05e0 * gain) AS stray_3, ln(p + 0.11e0 * gain) AS stray_4,
    ln(p + 0.2e0 * gain) AS stray_5, ln(p + 0.35e0 * gain) AS stray_6,
    ln(p + 0.6e0 * gain) AS stray_7
FROM _weighed;

-- One line for each line of `scores` with at least 20 votes. The record is scored again at fixed
-- percentiles of its term, now allowing that a share of the votes has nothing to do with theta.
-- `z` weighs the best place in an outer 15% against the best that is no further out than theta.
CREATE OR REPLACE MACRO irt._ends_against_middle(fit) AS TABLE
WITH
    _ranked AS MATERIALIZED (
        SELECT *, percent_rank() OVER (PARTITION BY term_order ORDER BY theta) AS percentile
        FROM irt._labelled(fit) p WHERE n_votes > 0
    ),
    _marks AS MATERIALIZED (
        SELECT term_order, quantile_cont(theta, irt._percentiles()) AS marks
        FROM _ranked GROUP BY term_order
    ),
    -- Trial 0 is the subject's own place.
    _trials AS MATERIALIZED (
        SELECT
            point, theta, percentile, unnest(range(len(marks) + 1)) AS trial,
            unnest(list_prepend(theta, marks)) AS place,
            unnest(list_prepend(percentile, irt._percentiles())) AS share
        FROM _ranked JOIN _marks USING (term_order) WHERE n_votes >= 20
    ),
    _all_dims AS (SELECT p.* FROM irt.ideal_points p SEMI JOIN query_table(fit) f USING (serial)),
    _options AS MATERIALIZED (
        SELECT l.*, slopes[f.dim] AS slope, 1 / n_levels AS guess
        FROM irt._levels(fit) l, query_table(fit) f
    ),
    -- `rest` is what the other dimensions add to the predictor. In one dimension it is 0, and all
    -- who gave an answer in a term share its chances at the term's marks.
    _fitted AS MATERIALIZED (
        SELECT
            point, answer, r.term_order, r.theta,
            round(list_dot_product(slopes, thetas) - slope * r.theta, 9) AS rest
        FROM irt._votes_of(fit) JOIN irt._vectors('_all_dims') USING (point)
        JOIN _ranked r USING (point) JOIN _options USING (answer) WHERE r.n_votes >= 20
    ),
    _distinct AS (SELECT DISTINCT answer, term_order, rest FROM _fitted),
    _places AS (
        SELECT answer, term_order, rest, unnest(range(1, len(marks) + 1)) AS trial, unnest(marks) AS place
        FROM irt._as_small('_distinct') JOIN _marks USING (term_order)
    ),
    _at_marks AS (FROM irt._tolerant_logs('_places', '_options')),
    _own_places AS (SELECT point, answer, rest, theta AS place FROM _fitted),
    _heights AS (
        SELECT point, trial, greatest(UNPACK(sum(COLUMNS('^stray_')))) AS height
        FROM (
            SELECT point, trial, COLUMNS('^stray_') FROM _fitted JOIN _at_marks USING (answer, term_order, rest)
            UNION ALL
            SELECT point, 0, COLUMNS('^stray_') FROM irt._tolerant_logs('_own_places', '_options')
        )
        GROUP BY point, trial
    ),
    _contest AS (
        SELECT
            point, arg_max({place: place, share: share}, (height, -trial)) AS best,
            max(height) FILTER (trial > 0 AND abs(share - 0.5) > 0.3)
                - max(height) FILTER (abs(share - 0.5) <= abs(percentile - 0.5)) AS lead
        FROM _heights JOIN _trials USING (point, trial) GROUP BY point
    ),
    _judged AS (
        SELECT
            *, sign(lead) * sqrt(2 * abs(lead)) AS z,
            z > 3 AND abs(best.share - 0.5) > 0.3
                AND (best.share - percentile) * sign(best.share - 0.5) >= 0.1 AS flagged
        FROM _contest JOIN _ranked USING (point)
    )
SELECT
    j.subject, j.name, j.term, j.party, j.theta, j.percentile, j.n_votes,
    j.best.place AS robust_theta, j.best.share AS robust_percentile, j.z, j.flagged
FROM _judged j
ORDER BY j.flagged DESC, j.z DESC, j.point;

CREATE OR REPLACE MACRO irt.ends_against_middle(
    m, version := NULL, as_of := NULL, dim := 1
) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, irt._one(dim), '{stamp}'))
FROM irt._ends_against_middle('_fit');
