-- The posterior of ideal points against frozen items, in any number of dimensions d.
-- A matrix is one list, row after row.

-- One line for each point of `points`, with its `thetas` in all dimensions.
CREATE OR REPLACE MACRO irt._vectors(points) AS TABLE
{if several_dims}
SELECT
    point, any_value(p.subject) AS subject, any_value(p.term) AS term,
    list_transform(list_sort(list([p.dim, theta])), lambda pair: pair[2]) AS thetas
FROM query_table(points) p GROUP BY point
{else} SELECT point, p.subject, p.term, [theta] AS thetas FROM query_table(points) p {end};

-- One line for each level of each item, with the thresholds `below` and `above` it. The
-- outermost lie where no predictor reaches. `item_covariance` is that of the slopes and of minus
-- the mean threshold, so the predictor's variance at x = (theta, 1) is x' item_covariance x.
CREATE OR REPLACE MACRO irt._levels(fit) AS TABLE
SELECT
    serial, item_index, item, term, n_levels, level, (first_answer + level)::INTEGER AS answer,
    codes[level + 1] AS codes, likelihood, link, bends, slopes, extras, item_covariance,
    coalesce(thresholds[level], -1e4) AS below, coalesce(thresholds[level + 1], 1e4) AS above
FROM (
    SELECT
        i.*, len(i.codes) AS n_levels,
        {if several_dims or ordinal or extras}
        round(sqrt(len(covariance)))::INTEGER AS side,
        list_append(
            list_transform(range(len(slopes)), lambda a: [a]),
            range(len(slopes), len(slopes) + len(thresholds))
        ) AS parts,
        CASE WHEN side <> 2 THEN flatten(list_transform(parts, lambda x, a: list_transform(
            parts, lambda y, b: (1 - 2 * ((a = len(parts)) <> (b = len(parts)))::INTEGER) * list_avg(
                flatten(list_transform(x, lambda r: list_transform(y, lambda c:
                    covariance[r * side + c + 1]::DOUBLE))))
        ))) ELSE
        {end}
            -- With one slope and one threshold there is nothing to average.
            [covariance[1], -covariance[2], -covariance[3], covariance[4]]::DOUBLE[]
        {if several_dims or ordinal or extras} END {end} AS item_covariance,
        unnest(range(len(i.codes))) AS level
    FROM irt._item_values(fit) i
);

-- x x' for x = (place, 1).
CREATE OR REPLACE MACRO irt._products(place) AS
{if several_dims or extras} flatten(list_transform(
    list_append(place, 1), lambda x: list_transform(list_append(place, 1), lambda y: x * y)))
{else} [place[1] * place[1], place[1], place[1], 1] {end};

-- `_likelihood` at a `place` of features with its `products`, averaged over the item's posterior. At the item's
-- mean, a vote that divided the fitted subjects cleanly would outweigh a newcomer's whole record.
CREATE OR REPLACE MACRO irt._averaged(votes) AS TABLE
WITH _predicted AS (
    SELECT
        *, list_dot_product(slopes, place) AS eta,
        abs(list_dot_product(item_covariance, products)) AS variance
    FROM query_table(votes)
)
SELECT *, (gradient * gradient - curvature) / 2 AS by_variance FROM irt._likelihood('_predicted');

-- On a line of `_averaged`, the derivative of the variance along the dimension `a`.
CREATE OR REPLACE MACRO irt._variance_gradient(item_covariance, place, a) AS 2 * list_dot_product(
    item_covariance[(a - 1) * (len(place) + 1) + 1:a * (len(place) + 1)], list_append(place, 1));

-- Cholesky elimination: where H = L L', turns the rows of [H, I, g] into [L', inv(L), inv(L) g].
-- The pivots are wrapped in lists since list_reduce wants them of the matrix's type.
CREATE OR REPLACE MACRO irt._eliminated(matrix, d, width) AS list_reduce(
    list_transform(range(d), lambda k: [k::DOUBLE]),
    lambda e, k: list_transform(e, lambda x, i: CASE sign((i - 1) // width - k[1])
        WHEN -1 THEN x
        WHEN 0 THEN x / sqrt(e[k[1]::INTEGER * (width + 1) + 1])
        ELSE x - e[(i - 1) // width * width + k[1]::INTEGER + 1]
            * e[k[1]::INTEGER * width + (i - 1) % width + 1] / e[k[1]::INTEGER * (width + 1) + 1]
    END),
    matrix
);

-- origin + inv(L)' z, for a matrix that has been eliminated.
CREATE OR REPLACE MACRO irt._moved(origin, factor, z, d) AS list_transform(origin, lambda x, a: x
    + list_sum(list_transform(z, lambda y, r: y * factor[(r - 1) * (2 * d + 1) + d + a])));

-- p q' for every two of the `columns` of M. Their dot products with A are the entries of M' A M.
CREATE OR REPLACE MACRO irt._outers(columns) AS {if several_dims} flatten(list_transform(
    columns, lambda _p: list_transform(columns, lambda _q: flatten(
        list_transform(_p, lambda _x: list_transform(_q, lambda _y: _x * _y)))))) {end};

-- For several dimensions. `answers` has `who` and the columns of `_levels` that `_averaged` reads,
-- one line a vote. Newton's method finds each mode, halving a step that does not climb. The
-- posterior is then weighed at the version's nodes around the mode, which gives its mean.
CREATE OR REPLACE MACRO irt._posterior_at_mode(fit, answers) AS TABLE
{if several_dims}
WITH RECURSIVE
    _prior AS MATERIALIZED (
        SELECT f.dims AS d, s.prior_mean, s.prior_precision
        FROM irt._scoring s JOIN query_table(fit) f USING (serial)
    ),
    _cells AS MATERIALIZED (
        SELECT a, b, prior_precision[(a - 1) * d + b] AS precision, prior_mean[a] AS mean_a,
            prior_mean[b] AS mean_b
        FROM _prior, range(1, 9) x(a), range(1, 9) y(b) WHERE a <= d AND b <= d
    ),
    _search(who, round, best, height, trial, factor, is_done) AS (
        SELECT who, 0, prior_mean, '-inf'::DOUBLE, prior_mean, []::DOUBLE[], false
        FROM (SELECT DISTINCT who FROM query_table(answers)), _prior
        UNION ALL
        (
            WITH
                _open AS MATERIALIZED (
                    SELECT *, irt._products(trial) AS products FROM _search WHERE NOT is_done
                ),
                _tried AS (
                    SELECT v.*, trial AS place, products
                    FROM query_table(answers) v JOIN _open USING (who)
                ),
                _rates AS (
                    SELECT *, list_transform(range(1, len(place) + 1), lambda a:
                        irt._variance_gradient(item_covariance, place, a)) AS along
                    FROM irt._averaged('_tried')
                ),
                _along AS (SELECT *, along[a] AS along_a, along[b] AS along_b FROM _rates, _cells),
                -- The gradient is exact, and the curvature is Gauss-Newton's.
                _sums AS (
                    SELECT
                        who, a, b, sum(log_p) AS log_p,
                        sum(gradient * slopes[a] + by_variance * along_a) AS gradient,
                        sum(greatest(curvature, 0) * (slopes[a] + saturation * along_a)
                            * (slopes[b] + saturation * along_b)) AS curvature
                    FROM _along GROUP BY who, a, b
                ),
                _rows AS (
                    SELECT
                        who, a, any_value(log_p) AS log_p,
                        any_value(trial[a] - mean_a) AS distance,
                        sum(precision * (trial[b] - mean_b)) AS prior_force,
                        any_value(gradient) - prior_force AS force,
                        list_sort(list([b, curvature + precision])) AS entries
                    FROM _sums JOIN _cells USING (a, b) JOIN _open USING (who) GROUP BY who, a
                ),
                _systems AS (
                    SELECT
                        who, any_value(log_p) - sum(distance * prior_force) / 2 AS reached,
                        list_sort(list(list_concat(
                            [a], list_transform(entries, lambda entry: entry[2]),
                            list_transform(entries, lambda entry: (entry[1] = a)::DOUBLE), [force]
                        ))) AS lines
                    FROM _rows GROUP BY who
                ),
                _flat AS (
                    SELECT *, flatten(list_transform(lines, lambda line: line[2:])) AS matrix,
                        2 * d + 1 AS width
                    FROM _systems, _prior
                ),
                _solved AS (SELECT *, irt._eliminated(matrix, d, width) AS solved FROM _flat),
                _stepped AS (
                    SELECT *, reached >= height AS climbed,
                        list_transform(range(d), lambda r: solved[(r + 1) * width]) AS step
                    FROM _solved JOIN _open USING (who)
                )
            SELECT
                who, round + 1, CASE WHEN climbed THEN trial ELSE best END,
                greatest(reached, height),
                CASE
                    WHEN climbed THEN irt._moved(trial, solved, step, d)
                    ELSE list_transform(best, lambda x, a: (x + trial[a]) / 2)
                END,
                CASE WHEN climbed THEN solved ELSE factor END,
                (climbed AND list_dot_product(step, step) < 1e-3) OR round = 200
            FROM _stepped
        )
    ),
    -- The node with the offsets z lies at (theta, 1) = M (z, 1), where the columns of M begin with
    -- these `directions`. Each vote's item is carried over to z, and so is the prior. Then all
    -- subjects share the nodes, and a vote's lists are not copied for each.
    _frames AS MATERIALIZED (
        SELECT
            who, height, directions,
            irt._outers(list_transform(
                directions, lambda p, r: list_append(p, (r > d)::DOUBLE))) AS outers,
            list_transform(irt._outers(list_append(directions[:d], list_transform(
                best, lambda x, a: x - prior_mean[a]))), lambda o: list_dot_product(prior_precision, o)
            ) AS prior_form
        FROM (
            SELECT *, list_append(list_transform(range(d), lambda r:
                factor[r * (2 * d + 1) + d + 1:r * (2 * d + 1) + 2 * d]), best) AS directions
            FROM _search, _prior WHERE is_done
        )
    ),
    _carried AS (
        SELECT v.* REPLACE (
            list_transform(directions, lambda p: list_dot_product(slopes, p)) AS slopes,
            list_transform(outers, lambda o: list_dot_product(item_covariance, o)) AS item_covariance)
        FROM query_table(answers) v JOIN _frames USING (who)
    ),
    _nodes AS MATERIALIZED (
        SELECT node, log_weight, list_append(offsets, 1) AS place, irt._products(offsets) AS products
        FROM irt._nodes SEMI JOIN query_table(fit) f USING (serial)
    ),
    _weighed AS (SELECT v.*, node, place, products FROM _carried v, irt._as_small('_nodes')),
    _masses AS (
        SELECT who, place, exp(least(
            log_p + log_weight - list_dot_product(prior_form, products) / 2 - height, 600)) AS mass
        FROM (SELECT who, node, sum(log_p) AS log_p FROM irt._averaged('_weighed') GROUP BY ALL)
        JOIN _nodes USING (node) JOIN _frames USING (who)
    ),
    _axes AS (
        SELECT who, a, list_transform(directions, lambda p: p[a]) AS axis
        FROM _frames, _cells WHERE a = b
    )
SELECT
    who, a::INTEGER AS dim, sum(mass * x) / sum(mass) AS theta,
    sqrt(greatest(sum(mass * x * x) / sum(mass) - theta * theta, 0)) AS sd
FROM (SELECT who, a, mass, list_dot_product(axis, place) AS x FROM _masses JOIN _axes USING (who))
GROUP BY who, a
{end};

-- The lattice has 64 nodes, at these many SDs from the population's centre for u = 1, ..., 64. They
-- lie a tenth of an SD apart in the middle, where items cut, and reach to nine.
CREATE OR REPLACE MACRO irt._lattice(u) AS 1.13e0 * sinh(0.088e0 * (u - 32.5e0));

-- The log of the population's density in u, up to a constant.
CREATE OR REPLACE MACRO irt._lattice_prior(u) AS
ln(cosh(0.088e0 * (u - 32.5e0))) - irt._lattice(u) ** 2 / 2;

-- For one dimension. Each answer's log probability is tabulated on the lattice, so a vote costs
-- only additions, and a posterior may have any number of modes. The trapezoid rule needs a node
-- every SD or so. A long record's posterior is narrower, but its logarithm is as smooth as its
-- items, so Lagrange's cubic gives it at `parts` points between two nodes.
CREATE OR REPLACE MACRO irt._posterior_on_lattice(fit, records, options) AS TABLE
WITH
    _prior AS MATERIALIZED (
        SELECT s.prior_mean[1] AS centre, 1 / sqrt(s.prior_precision[1]) AS unit
        FROM irt._scoring s JOIN query_table(fit) f USING (serial) WHERE f.dims = 1
    ),
    _places AS (
        SELECT u, bends, irt._features(z, bends) AS place, irt._products(place) AS products
        FROM (SELECT u, [centre + unit * irt._lattice(u)] AS z FROM _prior, range(1, 65) n(u)),
            (VALUES (false) {if extras}, (true) {end}) b(bends)
    ),
    _nodes AS (
        SELECT
            choice, likelihood, link, extras, level, slopes, item_covariance, below, above, u, place,
            products
        FROM query_table(options)
        SEMI JOIN (SELECT DISTINCT choice FROM query_table(records)) USING (choice)
        JOIN _places USING (bends)
    ),
    -- An aggregate with ORDER BY takes three times as long.
    _curves AS (
        SELECT choice, list_transform(range(1, 65), lambda u: logs[list_position(us, u)]) AS logs
        FROM (
            SELECT choice, list(log_p) AS logs, list(u) AS us
            FROM irt._averaged('_nodes') GROUP BY choice
        )
    ),
    -- A column for each node, since DuckDB adds columns several times as fast as it does lists.
    _table AS MATERIALIZED (
        SELECT choice, logs[COLUMNS('^col.*')] AS 'at_\0' FROM irt._as_small('_curves'), (VALUES (
            1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
            25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46,
            47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64))
    ),
    -- The planner takes the records for few, and would hash them. They would then reach their
    -- subjects' sums in no order, which is slow. Lines that match nothing mend its guess.
    _padded AS (
        SELECT who, choice FROM query_table(records) UNION ALL SELECT NULL, NULL FROM range(2000)
    ),
    _summed AS (
        SELECT who, list_transform(sums, lambda x, u: x + log_prior[u]) AS heights
        FROM (
            SELECT who, list_value(UNPACK(sum(COLUMNS('^at_')))) AS sums
            FROM _padded JOIN _table USING (choice) GROUP BY who
        ), (SELECT list(irt._lattice_prior(u) ORDER BY u) AS log_prior FROM range(1, 65) n(u))
    ),
    _peaks AS (
        SELECT
            who, heights, list_max(heights) AS top,
            least(greatest(list_position(heights, top), 2), 63) AS peak
        FROM _summed
    ),
    -- A step matters where either of its ends is within a factor of exp(-14) of the top.
    _steps AS (
        SELECT who, top, parts, u, heights[u - 1] AS h0, heights[u] AS h1, heights[u + 1] AS h2,
            heights[u + 2] AS h3
        FROM (
            SELECT
                *, ceil(sqrt(greatest(
                    2 * heights[peak] - heights[peak - 1] - heights[peak + 1], 1)))::INTEGER AS parts,
                unnest(list_filter(
                    range(2, 63), lambda u: greatest(heights[u], heights[u + 1]) > top - 14)) AS u
            FROM _peaks
        )
    ),
    _masses AS (
        SELECT who, irt._lattice(u + t) AS z, exp(least(600, -top
            + (t + 1) * t * ((t - 1) * h3 - 3 * (t - 2) * h2) / 6
            + (t - 1) * (t - 2) * (3 * (t + 1) * h1 - t * h0) / 6)) AS mass
        FROM (SELECT *, unnest(range(parts)) / parts AS t FROM _steps)
    )
SELECT who, 1 AS dim, centre + unit * mean AS theta, unit * sqrt(greatest(square - mean * mean, 0)) AS sd
FROM (
    SELECT who, sum(mass * z) / sum(mass) AS mean, sum(mass * z * z) / sum(mass) AS square
    FROM _masses GROUP BY who
), _prior;

-- `records` has a line for each vote: `who` and `choice`. `options` has a line for each `choice`,
-- with the columns of `_levels`. Gives `who, dim, theta, sd`.
CREATE OR REPLACE MACRO irt._posterior(fit, records, options) AS TABLE
{if several_dims}
WITH
    _on_line AS MATERIALIZED (
        SELECT who, choice FROM query_table(records), query_table(fit) f WHERE f.dims = 1
    ),
    _answers AS MATERIALIZED (
        SELECT
            who, o.likelihood, o.link, o.extras, o.level, o.slopes, o.below, o.above,
            o.item_covariance
        FROM query_table(records) JOIN query_table(options) o USING (choice), query_table(fit) f
        WHERE f.dims > 1
    )
FROM irt._posterior_on_lattice(fit, '_on_line', options)
UNION ALL FROM irt._posterior_at_mode(fit, '_answers')
{else} FROM irt._posterior_on_lattice(fit, records, options) {end};
