-- The distribution of a group's ideal points, from noisy measurements of them. `bins` pools those of
-- about the same location and noise, so that no step takes another pass over the rows. It has
-- `noise`, and the sums `w`, `wy` and `wyy` of the weight, times the location, times its square.

-- A normal distribution N(mu, variance) for each line of `starts`, by Fisher scoring of the marginal
-- likelihood: a measurement is N(mu, variance + noise). The start counts as one more subject, which
-- keeps a small group's fit in range.
CREATE OR REPLACE MACRO irt._normal_fits(starts, bins) AS TABLE
WITH RECURSIVE _scoring_steps(grp, is_weighted, round, mu, variance, is_done) AS (
    SELECT grp, is_weighted, 0, own_mean, own_variance, false FROM query_table(starts)
    UNION ALL
    SELECT grp, is_weighted, round + 1, next_mu, next_variance, round = 50
        OR abs(next_mu - mu) + abs(next_variance - variance) < 1e-4 * variance
    FROM (
        SELECT *, greatest(variance / 4, (square - next_mu * (2 * first - next_mu * total)
            + own_variance / variance ** 2) / (total + variance ** -2)) AS next_variance
        FROM (
            SELECT
                grp, is_weighted, round, mu, variance, own_variance,
                (sum(a * wy) + own_mean / unit) / (sum(a * w) + 1 / unit) AS next_mu,
                sum(a * a * w) AS total, sum(a * a * wy) AS first,
                sum(a * a * (wyy - w * noise)) AS square
            FROM (
                SELECT *, 1 / (variance + noise) AS a
                FROM _scoring_steps JOIN query_table(bins) USING (grp, is_weighted)
                JOIN query_table(starts) USING (grp, is_weighted)
                WHERE NOT is_done
            )
            GROUP BY grp, is_weighted, round, mu, variance, own_mean, own_variance, unit
        )
    )
)
SELECT grp, is_weighted, mu, variance FROM _scoring_steps WHERE is_done;

-- Items say least about the far ends, so there a normal fit takes the tails on trust, and a group
-- with heavy ones comes out too narrow. This writes each of `normals` (mu, fitted) as a mixture of 19
-- normals of half its SD, half an SD apart, and learns their shares h by EM (Laird 1978):
--     h[j] <- h[j] * r[j]^2,    r[j] = mean over rows of L[j] / (L . h)
-- The square doubles each step. Stopping early is the smoothing: 16 steps took a third off the
-- error in the SD of logistic and of uniform groups on ten items, and left normal groups alone.
-- tests/sql/test_group_truth.py guards that. It gives what the members' `mean` and `square` gain.
CREATE OR REPLACE MACRO irt._mixture_fits(normals, bins) AS TABLE
WITH RECURSIVE
    _cells AS MATERIALIZED (
        SELECT *, list_transform(centres, lambda c: exp((y - c) ** 2 * rate) + 1e-30) AS likelihoods
        FROM (
            SELECT
                grp, is_weighted, w, wy / w AS y, -0.5 / (fitted / 4 + noise) AS rate,
                noise / (fitted / 4 + noise) AS shrunk, centres
            FROM (
                SELECT *, list_transform(range(-9, 10), lambda j: mu + j * sqrt(fitted) / 2) AS centres
                FROM query_table(normals)
            ) JOIN query_table(bins) USING (grp, is_weighted) WHERE w > 0
        )
    ),
    _matrices AS MATERIALIZED (
        SELECT *, list_transform(range(1, 20), lambda j: list_transform(by_bin, lambda l: l[j]))
            AS by_node
        FROM (
            SELECT grp, is_weighted, list(w) AS weights, sum(w) AS size, list(likelihoods) AS by_bin
            FROM _cells GROUP BY grp, is_weighted
        )
    ),
    _steps(grp, is_weighted, round, shares) AS (
        SELECT grp, is_weighted, 0, list_transform(range(-9, 10), lambda j: exp(-j * j / 6e0))
        FROM _matrices
        UNION ALL
        SELECT grp, is_weighted, round + 1,
            list_transform(by_node, lambda l, j: shares[j] * list_dot_product(l, ratios) ** 2)
        FROM (
            SELECT *, list_transform(
                by_bin, lambda l, b: weights[b] / size / list_dot_product(l, shares)) AS ratios
            FROM _steps JOIN _matrices USING (grp, is_weighted) WHERE round < 16
        )
    )
SELECT
    grp, is_weighted, 2 * sum(side * mean * w) / sum(w) AS mean,
    2 * sum(side * (mean * mean + shrunk * shrunk * (square - centre * centre)) * w) / sum(w) AS square
FROM (
    SELECT
        *, list_sum(terms) / marginal AS centre, list_dot_product(terms, centres) / marginal AS square,
        y + shrunk * (centre - y) AS mean
    FROM (
        SELECT
            grp, is_weighted, w, y, centres, shrunk, round / 8 - 1 AS side,
            list_transform(likelihoods, lambda l, j: l * shares[j] * centres[j]) AS terms,
            list_dot_product(likelihoods, shares) AS marginal
        FROM _steps JOIN _cells USING (grp, is_weighted) WHERE round IN (0, 16)
    )
)
GROUP BY grp, is_weighted;
