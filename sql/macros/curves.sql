-- Item characteristic curves and information, at the posterior means of the items. They run along
-- one dimension, over the range of its ideal points, with the others at the population's mean.

-- One line for each item, level and value of `theta`, with the columns of `_likelihood`.
CREATE OR REPLACE MACRO irt._along(fit, grid) AS TABLE
WITH
    _span AS MATERIALIZED (
        SELECT min(p.theta) AS lowest, max(p.theta) AS highest
        FROM irt.ideal_points p SEMI JOIN query_table(fit) f USING (serial, dim)
    ),
    _places AS MATERIALIZED (
        SELECT
            lowest + (highest - lowest) * (unnest(range(_points)) * 1.2e0 / (_points - 1) - 0.1e0)
                AS theta
        FROM _span, query_table(grid)
    ),
    _steps AS (
        SELECT
            i.*, slopes[f.dim] AS straight, unnest(range(len(codes))) AS level,
            CASE WHEN bends THEN slopes[2] ELSE 0 END AS bend,
            list_dot_product(slopes[:f.dims], s.prior_mean) - straight * s.prior_mean[f.dim] AS rest
        FROM irt._items_of(fit) i, query_table(fit) f JOIN irt._scoring s ON s.serial = f.serial
    ),
    _crossed AS (
        SELECT
            item_index, s.item, s.term, level::INTEGER AS level, codes[level + 1][1] AS response,
            theta, straight + 2 * bend * theta AS slope, likelihood, link, extras,
            rest + straight * theta + bend * (theta * theta - 1) AS eta, 0e0 AS variance,
            coalesce(thresholds[level], -1e4) AS below,
            coalesce(thresholds[level + 1], 1e4) AS above
        FROM _steps s, _places
    )
SELECT *, exp(log_p) * (gradient * slope) ** 2 AS information FROM irt._likelihood('_crossed');

-- One line for each item, level and value of `theta`: the probability of that response.
CREATE OR REPLACE MACRO irt.item_curves(
    m, version := NULL, as_of := NULL, item := NULL, dim := 1, points := 81
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, irt._one(dim), '{stamp}', also := item,
            kinds := ['scale', 'types'], by_level := true)
    ),
    _grid AS MATERIALIZED (SELECT irt._whole(points, 'points', 2, 10000) AS _points)
SELECT c.item, c.term, c.level, c.response, c.theta, exp(c.log_p) AS probability
FROM irt._along('_fit', '_grid') c
ORDER BY c.item_index, c.level, c.theta;

-- One line for each item and value of `theta`: its Fisher information about that dimension.
CREATE OR REPLACE MACRO irt.item_information(
    m, version := NULL, as_of := NULL, item := NULL, dim := 1, points := 81
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, irt._one(dim), '{stamp}', also := item,
            kinds := ['scale', 'types'], by_level := true)
    ),
    _grid AS MATERIALIZED (SELECT irt._whole(points, 'points', 2, 10000) AS _points)
SELECT c.item, c.term, c.theta, sum(c.information) AS information
FROM irt._along('_fit', '_grid') c
GROUP BY c.item_index, c.item, c.term, c.theta
ORDER BY c.item_index, c.theta;

-- One line for each value of `theta`: the information of all items, and the `sd` that it alone
-- gives. With `term`, that of the items asked in it.
CREATE OR REPLACE MACRO irt.test_information(
    m, version := NULL, as_of := NULL, term := NULL, dim := 1, points := 81
) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, irt._one(dim), '{stamp}', term,
        kinds := ['scale', 'types'], by_level := true, resolve := true)),
    _grid AS MATERIALIZED (SELECT irt._whole(points, 'points', 2, 10000) AS _points)
SELECT c.theta, sum(c.information) AS information, 1 / sqrt(sum(c.information)) AS sd
FROM irt._along('_fit', '_grid') c SEMI JOIN irt._items_in_term('_fit') USING (item_index)
GROUP BY c.theta
ORDER BY c.theta;

-- One line for each item, level and bin of subjects: the share that gave that response, with its
-- Wilson interval, and the share expected. A subject is placed without the vote itself, or the
-- shares of a short survey would rise too steeply.
CREATE OR REPLACE MACRO irt.item_shares(
    m, version := NULL, as_of := NULL, item := NULL, dim := 1, bins := 10
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, irt._one(dim), '{stamp}', also := item, by_level := true)
    ),
    _count AS MATERIALIZED (SELECT irt._whole(bins, 'bins', 1, 1000) AS _bins),
    -- A list is slow to sort with its line, so binary items take one number through.
    _binned AS (
        SELECT
            item_index, level, weight, place, chances,
            ntile(_bins) OVER (PARTITION BY item_index ORDER BY place + place_jitter, point) AS bin
        FROM (
            SELECT *, probabilities {if ordinal} {else} [2] {end} AS chances
            FROM irt._residuals('_fit'), _count WHERE weight > 0
        )
    ),
    _opened AS (
        SELECT
            item_index, bin, weight, place, level AS chosen,
            {if ordinal} unnest(chances) AS chance, unnest(range(len(chances))) AS offered
            {else} unnest([1 - chances, chances]) AS chance, unnest([0, 1]) AS offered {end}
        FROM _binned
    ),
    _shares AS (
        SELECT
            item_index, bin, offered, count(*) AS n, sum(weight * place) / sum(weight) AS theta,
            sum(weight * (chosen = offered)::DOUBLE) / sum(weight) AS observed,
            sum(weight * chance) / sum(weight) AS expected,
            irt._margin(1) ** 2 * sum(weight * weight) / sum(weight) ** 2 AS pad
        FROM _opened GROUP BY item_index, bin, offered
    ),
    _bounded AS (
        SELECT
            *, (observed + pad / 2) / (1 + pad) AS middle,
            sqrt(pad * greatest(observed * (1 - observed), 0) + pad * pad / 4) / (1 + pad) AS margin
        FROM _shares
    )
SELECT
    i.item, i.term, s.offered::INTEGER AS level, i.codes[s.offered + 1][1] AS response,
    s.bin::INTEGER AS bin, s.theta, s.n, s.observed, greatest(s.middle - s.margin, 0) AS lower,
    least(s.middle + s.margin, 1) AS upper, s.expected
FROM _bounded s JOIN irt._items_of('_fit') i USING (item_index)
ORDER BY item_index, s.offered, s.bin;
