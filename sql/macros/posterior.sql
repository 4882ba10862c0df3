-- The posterior of ideal points against frozen items, in any number of dimensions d.
-- A matrix is one list, row after row.

-- One line for each point of `points`, with its `thetas` in all dimensions.
CREATE OR REPLACE MACRO irt._vectors(points) AS TABLE
SELECT
    point, any_value(p.subject) AS subject, any_value(p.term) AS term,
    list_transform(list_sort(list([p.dim, theta])), lambda pair: pair[2]) AS thetas
FROM query_table(points) p GROUP BY point;

-- One line for each level of each item, with the thresholds `below` and `above` it. The
-- outermost lie where no predictor reaches. `item_covariance` is that of the slopes and of minus
-- the mean threshold, so the predictor's variance at x = (theta, 1) is x' item_covariance x.
CREATE OR REPLACE MACRO irt._levels(fit) AS TABLE
SELECT
    item_index, item, term, n_levels, level, (first_answer + level)::INTEGER AS answer,
    codes[level + 1] AS codes, likelihood, link, slopes, extras, item_covariance,
    coalesce(thresholds[level], -1e4) AS below, coalesce(thresholds[level + 1], 1e4) AS above
FROM (
    SELECT
        i.*, len(i.codes) AS n_levels, round(sqrt(len(covariance)))::INTEGER AS side,
        list_append(
            list_transform(range(len(slopes)), lambda a: [a]),
            range(len(slopes), len(slopes) + len(thresholds))
        ) AS parts,
        -- With one slope and one threshold there is nothing to average.
        CASE WHEN side = 2 THEN [covariance[1], -covariance[2], -covariance[3], covariance[4]]
        ELSE flatten(list_transform(parts, lambda x, a: list_transform(parts, lambda y, b:
            (1 - 2 * ((a = len(parts)) <> (b = len(parts)))::INTEGER) * list_avg(flatten(
                list_transform(x, lambda r: list_transform(y, lambda c:
                    covariance[r * side + c + 1]::DOUBLE))))
        ))) END AS item_covariance,
        unnest(range(len(i.codes))) AS level
    FROM irt._item_values(fit) i
);

-- x x' for x = (place, 1).
CREATE OR REPLACE MACRO irt._products(place) AS flatten(list_transform(
    list_append(place, 1), lambda x: list_transform(list_append(place, 1), lambda y: x * y)));

-- `_likelihood` at a `place` with its `products`, averaged over the item's posterior. At the item's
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
CREATE OR REPLACE MACRO irt._moved(origin, factor, z, d) AS CASE
    WHEN d = 1 THEN [origin[1] + factor[2] * z[1]]
    ELSE list_transform(origin, lambda x, a: x + list_sum(
        list_transform(z, lambda y, r: y * factor[(r - 1) * (2 * d + 1) + d + a])))
END;

-- `answers` has `who` and the columns of `_levels` that `_averaged` reads, one line a vote.
-- Gives `who, dim, theta, sd`.
-- Newton's method finds each mode, halving a step that does not climb. The posterior is then
-- weighed at the version's nodes around the mode, which gives its mean and not just its peak.
CREATE OR REPLACE MACRO irt._posterior(fit, answers) AS TABLE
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
                _along AS (
                    SELECT
                        *, irt._variance_gradient(item_covariance, place, a) AS along_a,
                        irt._variance_gradient(item_covariance, place, b) AS along_b
                    FROM irt._averaged('_tried'), _cells
                ),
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
    _places AS MATERIALIZED (
        SELECT
            who, n.node, n.log_weight, irt._moved(best, factor, n.offsets, d) AS place,
            irt._products(place) AS products
        FROM _search, _prior,
            (SELECT n.* FROM irt._nodes n SEMI JOIN query_table(fit) f USING (serial)) n
        WHERE is_done
    ),
    _weighed AS (
        SELECT v.*, node, place, products FROM query_table(answers) v JOIN _places USING (who)
    ),
    _heights AS (
        SELECT who, place, log_p + log_weight - list_sum(list_transform(
            prior_precision, lambda x, i: x / 2
                * (place[(i - 1) // d + 1] - prior_mean[(i - 1) // d + 1])
                * (place[(i - 1) % d + 1] - prior_mean[(i - 1) % d + 1])
        )) AS height
        FROM (SELECT who, node, sum(log_p) AS log_p FROM irt._averaged('_weighed') GROUP BY ALL)
        JOIN _places USING (who, node), _prior
    ),
    _masses AS (
        SELECT who, place, exp(height - max(height) OVER (PARTITION BY who)) AS mass FROM _heights
    )
SELECT
    who, a::INTEGER AS dim, sum(mass * place[a]) / sum(mass) AS theta,
    sqrt(greatest(sum(mass * place[a] * place[a]) / sum(mass) - theta * theta, 0)) AS sd
FROM _masses, _cells WHERE a = b GROUP BY who, a;
