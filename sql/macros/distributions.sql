-- DuckDB has no normal CDF. For x >= 0 and t = 4 / (4 + x), this is P(Z > x) exp(x^2 / 2): a
-- Chebyshev fit to the scaled complementary error function, with a relative error under 2e-9.
CREATE OR REPLACE MACRO irt._scaled_tail(t) AS t * (
    9.973557027854e-02 + t * (9.973550918640e-02 + t * (9.350551488697e-02 + t * (
    8.096057595991e-02 + t * (6.433856755600e-02 + t * (3.776762291103e-02 + t * (
    4.595091951150e-02 + t * (-5.296569454757e-02 + t * (1.007687079417e-01 + t * (
    -1.175254977841e-01 + t * (5.842763688442e-02 - t * 1.069943279781e-02)))))))))));

CREATE OR REPLACE MACRO irt._normal_cdf(x) AS
abs((x > 0)::DOUBLE - irt._scaled_tail(4 / (4 + abs(x))) * exp(-0.5e0 * x * x));

-- The log of the normal CDF, which stays finite in the far lower tail.
CREATE OR REPLACE MACRO irt._normal_log_cdf(x) AS
ln(abs((x > 0)::DOUBLE - irt._scaled_tail(4 / (4 + abs(x))) * exp(-0.25e0 * x * (x + abs(x)))))
- 0.25e0 * x * (x - abs(x));

CREATE OR REPLACE MACRO irt._normal_log_density(x) AS -0.5e0 * x * x - 0.918938533204673e0;

-- Half the width of a normal 95% interval.
CREATE OR REPLACE MACRO irt._margin(sd) AS 1.959963984540054e0 * sd;

-- Picks by arithmetic, since DuckDB computes a repeated term once only outside a CASE.
CREATE OR REPLACE MACRO irt._by_link(is_logit, logit, probit) AS
is_logit::DOUBLE * logit + (1 - is_logit::DOUBLE) * probit;

-- How much a normal predictor of this variance widens the noise: exact for probit, and for logit
-- good to 0.01 in probability.
CREATE OR REPLACE MACRO irt._widening(is_logit, variance) AS
sqrt(1 + irt._by_link(is_logit, 0.346e0, 1) * variance);

CREATE OR REPLACE MACRO irt._log_cdf(is_logit, x) AS
irt._by_link(is_logit, (x - abs(x)) / 2 - ln(1 + exp(-abs(x))), irt._normal_log_cdf(x));

CREATE OR REPLACE MACRO irt._log_density(is_logit, x) AS
irt._by_link(is_logit, -abs(x) - 2 * ln(1 + exp(-abs(x))), irt._normal_log_density(x));

-- `votes` has `is_logit`, the predictor `eta`, and the thresholds `below` and `above` the level
-- chosen. Adds `log_p`, and its `gradient` and negative `curvature` in eta.
-- The level is mirrored into the lower tail, where F(near) - F(far) loses no digits.
CREATE OR REPLACE MACRO irt._likelihood(votes) AS TABLE
WITH
    _mirrored AS (
        SELECT
            *, (below + above) / 2 - eta AS distance, (above - below) / 2 - abs(distance) AS near,
            (below - above) / 2 - abs(distance) AS far
        FROM query_table(votes)
    ),
    _upper AS (SELECT *, irt._log_cdf(is_logit, near) AS log_near FROM _mirrored),
    _between AS (
        SELECT
            *, log_near + ln(abs(1 - exp(irt._log_cdf(is_logit, far) - log_near)) + 1e-300) AS log_p
        FROM _upper
    ),
    _ratios AS (
        SELECT
            *, exp(irt._log_density(is_logit, near) - log_p) AS at_near,
            exp(irt._log_density(is_logit, far) - log_p) AS at_far
        FROM _between
    )
SELECT
    *, sign(distance) * (at_near - at_far) AS gradient,
    abs(
        (at_near - at_far) * (at_near - at_far)
        + at_near * irt._by_link(is_logit, tanh(near / 2), near)
        - at_far * irt._by_link(is_logit, tanh(far / 2), far)
    ) AS curvature
FROM _ratios;
