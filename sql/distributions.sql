-- DuckDB has no normal CDF. For x >= 0 and t = 4 / (4 + x), this is P(Z > x) exp(x^2 / 2): a
-- Chebyshev fit to the scaled complementary error function, with a relative error under 2e-9.
CREATE OR REPLACE MACRO irt._scaled_tail(t) AS t * (
    9.973557027854e-02 + t * (9.973550918640e-02 + t * (9.350551488697e-02 + t * (
    8.096057595991e-02 + t * (6.433856755600e-02 + t * (3.776762291103e-02 + t * (
    4.595091951150e-02 + t * (-5.296569454757e-02 + t * (1.007687079417e-01 + t * (
    -1.175254977841e-01 + t * (5.842763688442e-02 - t * 1.069943279781e-02)))))))))));

CREATE OR REPLACE MACRO irt._normal_cdf(x) AS
abs((x > 0)::DOUBLE - irt._scaled_tail(4 / (4 + abs(x))) * exp(-0.5e0 * x * x));

-- The log of the normal CDF, given t = 4 / (4 + |x|). It stays finite in the far lower tail.
CREATE OR REPLACE MACRO irt._normal_log_cdf(x, t) AS
ln(abs((x > 0)::DOUBLE - irt._scaled_tail(t) * exp(-0.5e0 * x * greatest(x, 0))))
- 0.5e0 * x * least(x, 0);

CREATE OR REPLACE MACRO irt._normal_log_density(x) AS -0.5e0 * x * x - 0.918938533204673e0;

CREATE OR REPLACE MACRO irt._log_cdf(is_logit, x, t) AS
CASE WHEN is_logit THEN least(x, 0) - ln(1 + exp(-abs(x))) ELSE irt._normal_log_cdf(x, t) END;

CREATE OR REPLACE MACRO irt._log_density(is_logit, x) AS
CASE WHEN is_logit THEN -abs(x) - 2 * ln(1 + exp(-abs(x))) ELSE irt._normal_log_density(x) END;

-- Half the width of a normal 95% interval.
CREATE OR REPLACE MACRO irt._margin(sd) AS 1.959963984540054e0 * sd;

-- `votes` has `is_logit`, the predictor `eta`, and the thresholds `below` and `above` the level
-- chosen, NULL at the ends. Adds `log_p`, and its `gradient` and negative `curvature` in eta.
-- The level is mirrored into the lower tail, where F(near) - F(far) loses no digits.
CREATE OR REPLACE MACRO irt._likelihood(votes) AS TABLE
WITH
    _sided AS (
        SELECT v.*, CASE WHEN coalesce(v.below + v.above > 2 * v.eta, v.above IS NULL) THEN 1e0 ELSE -1e0 END AS side
        FROM query_table(votes) v
    ),
    _mirrored AS (
        SELECT
            *, CASE WHEN side > 0 THEN eta - below ELSE above - eta END AS near,
            CASE WHEN side > 0 THEN eta - above ELSE below - eta END AS far
        FROM _sided
    ),
    _scaled AS (SELECT *, 4 / (4 + abs(near)) AS t_near, 4 / (4 + abs(far)) AS t_far FROM _mirrored),
    _upper AS (SELECT *, irt._log_cdf(is_logit, near, t_near) AS log_near FROM _scaled),
    _between AS (
        SELECT *, log_near + CASE
            WHEN far IS NULL THEN 0
            ELSE ln(greatest(1 - exp(irt._log_cdf(is_logit, far, t_far) - log_near), 1e-300))
        END AS log_p
        FROM _upper
    ),
    _ratios AS (
        SELECT
            *, exp(irt._log_density(is_logit, near) - log_p) AS at_near,
            coalesce(exp(irt._log_density(is_logit, far) - log_p), 0) AS at_far
        FROM _between
    )
SELECT
    *, side * (at_near - at_far) AS gradient,
    greatest(
        (at_near - at_far) * (at_near - at_far) + at_near * CASE WHEN is_logit THEN tanh(near / 2) ELSE near END
        - coalesce(at_far * CASE WHEN is_logit THEN tanh(far / 2) ELSE far END, 0), 0
    ) AS curvature
FROM _ratios;
