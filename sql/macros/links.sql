-- The link functions, averaged over a normal predictor. sqlirt/likelihoods/links.py has the
-- mathematics. A link that is not named here gives NULL, and never passes for another.

-- What the logit's average is made of: the standardised distance z, and k in z sqrt(1 + k z^2).
CREATE OR REPLACE MACRO irt._logit_scale(v) AS
1 / sqrt(1 + v * (0.48248e0 - 0.08184e0 * v / (v + 1.93303e0)));

CREATE OR REPLACE MACRO irt._logit_distance(x, v) AS abs(x + v / 2) - v / 2;

CREATE OR REPLACE MACRO irt._logit_excess(z, v) AS 0.04257e0 * v / (v + 2.40381e0) * z * z;

CREATE OR REPLACE MACRO irt._logit_tail(x, v, z) AS
exp(least(x + v / 2, 0)) / (1 + exp(-z * sqrt(1 + irt._logit_excess(z, v))));

-- E F(-|x| + e), where e has the variance v.
CREATE OR REPLACE MACRO irt._tail(link, x, v) AS CASE link
    WHEN 'probit' THEN
        irt._scaled_tail(4 / (4 + abs(x) / sqrt(1 + v))) * exp(-0.5e0 * x * x / (1 + v))
    WHEN 'logit' THEN
        irt._logit_tail(-abs(x), v, irt._logit_distance(-abs(x), v) * irt._logit_scale(v))
END;

CREATE OR REPLACE MACRO irt._cdf(link, x, v) AS abs((x > 0)::DOUBLE - irt._tail(link, x, v));

-- `ends` has `end_link`, `x` and `variance`. Adds the log of the averaged F(x) as `log_f`, with its
-- `f_gradient` and negative `f_curvature`. DuckDB computes a repeated term once only outside a
-- CASE, so each such term is a column.
CREATE OR REPLACE MACRO irt._log_cdf(ends) AS TABLE
WITH
    _scaled AS (
        SELECT *, CASE end_link
            WHEN 'probit' THEN 1 / sqrt(1 + variance) WHEN 'logit' THEN irt._logit_scale(variance)
        END AS _scale, _scale * CASE end_link
            WHEN 'probit' THEN x WHEN 'logit' THEN irt._logit_distance(x, variance)
        END AS _z
        FROM query_table(ends)
    ),
    _shaped AS (
        SELECT *, CASE end_link
            WHEN 'probit' THEN 4 / (4 + abs(_z)) WHEN 'logit' THEN irt._logit_excess(_z, variance)
        END AS _t
        FROM _scaled
    ),
    -- Before any reflection. The probit's lower tail is never exponentiated, and so stays finite.
    _logs AS (
        SELECT *, CASE end_link
            WHEN 'probit' THEN
                ln(abs((_z > 0)::DOUBLE - irt._scaled_tail(_t) * exp(-0.25e0 * _z * (_z + abs(_z)))))
                - 0.25e0 * _z * (_z - abs(_z))
            WHEN 'logit' THEN -ln(1 + exp(-_z * sqrt(1 + _t)))
        END AS _log
        FROM _shaped
    ),
    _rates AS (
        SELECT *, _scale * CASE end_link
            WHEN 'probit' THEN exp(irt._normal_log_density(_z) - _log)
            WHEN 'logit' THEN (1 - exp(_log)) * (1 + 2 * _t) / sqrt(1 + _t)
        END AS _rate, end_link = 'logit' AND x + variance / 2 < 0 AS _is_reflected
        FROM _logs
    )
SELECT
    * EXCLUDE (end_link, x, _scale, _z, _t, _log, _rate, _is_reflected),
    CASE WHEN _is_reflected THEN _log + x + variance / 2 ELSE _log END AS log_f,
    CASE WHEN _is_reflected THEN 1 - _rate ELSE _rate END AS f_gradient,
    _rate * CASE end_link
        WHEN 'probit' THEN _rate + _z * _scale
        WHEN 'logit' THEN _scale * (
            exp(_log) * (1 + 2 * _t) / sqrt(1 + _t)
            - irt._logit_excess(1, variance) * _z * (3 + 2 * _t) / ((1 + _t) * (1 + 2 * _t)))
    END AS f_curvature
FROM _rates;
