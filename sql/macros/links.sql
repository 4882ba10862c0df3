-- The link functions, averaged over a normal predictor. sqlirt/likelihoods/links.py has the
-- mathematics. A link that is not named here gives NULL, and never passes for another.

-- What the logit's average is made of: the standardised distance z, and k in z sqrt(1 + k z^2).
CREATE OR REPLACE MACRO irt._logit_scale(v) AS
1 / sqrt(1 + v * (0.48248e0 - 0.08184e0 * v / (v + 1.93303e0)));

CREATE OR REPLACE MACRO irt._logit_distance(x, v) AS abs(x + v / 2) - v / 2;

CREATE OR REPLACE MACRO irt._logit_excess(z, v) AS 0.04257e0 * v / (v + 2.40381e0) * z * z;

CREATE OR REPLACE MACRO irt._logit_tail(x, v, z) AS
exp(least(x + v / 2, 0)) / (1 + exp(-z * sqrt(1 + irt._logit_excess(z, v))));

CREATE OR REPLACE MACRO irt._by_link(link, probit, logit) AS
{if logit} CASE link WHEN 'probit' THEN probit WHEN 'logit' THEN logit END {else} probit {end};

-- E F(x + e), where e has the variance v.
CREATE OR REPLACE MACRO irt._cdf(link, x, v) AS abs((x > 0)::DOUBLE - irt._by_link(
    link, irt._normal_tail(x / sqrt(1 + v)),
    irt._logit_tail(-abs(x), v, irt._logit_distance(-abs(x), v) * irt._logit_scale(v))));

-- `ends` has `end_link`, `x` and `variance`. Adds the log of the averaged F(x) as `log_f`, with its
-- `f_gradient` and negative `f_curvature`. DuckDB computes a repeated term once only outside a
-- CASE, so each such term is a column.
CREATE OR REPLACE MACRO irt._log_cdf(ends) AS TABLE
WITH
    _scaled AS (
        SELECT
            *, irt._by_link(end_link, 1 / sqrt(1 + variance), irt._logit_scale(variance)) AS _scale,
            _scale * irt._by_link(end_link, x, irt._logit_distance(x, variance)) AS _z
        FROM query_table(ends)
    ),
    _shaped AS (
        SELECT *, irt._by_link(end_link, 4 / (4 + abs(_z)), irt._logit_excess(_z, variance)) AS _t
        FROM _scaled
    ),
    -- Before any reflection. The probit's lower tail is never exponentiated, and so stays finite.
    _logs AS (
        SELECT *, irt._by_link(
            end_link,
            ln(abs((_z > 0)::DOUBLE - irt._scaled_tail(_t) * exp(-0.25e0 * _z * (_z + abs(_z)))))
                - 0.25e0 * _z * (_z - abs(_z)),
            -ln(1 + exp(-_z * sqrt(1 + _t)))
        ) AS _log
        FROM _shaped
    ),
    _rates AS (
        SELECT *, _scale * irt._by_link(
            end_link, exp(irt._normal_log_density(_z) - _log),
            (1 - exp(_log)) * (1 + 2 * _t) / sqrt(1 + _t)
        ) AS _rate
        FROM _logs
    )
SELECT
    * EXCLUDE (end_link, x, _scale, _z, _t, _log, _rate),
    irt._by_link(end_link, _log, _log + least(x + variance / 2, 0)) AS log_f,
    irt._by_link(end_link, _rate, CASE WHEN x + variance / 2 < 0 THEN 1 - _rate ELSE _rate END)
        AS f_gradient,
    _rate * irt._by_link(end_link, _rate + _z * _scale, _scale * (
        exp(_log) * (1 + 2 * _t) / sqrt(1 + _t)
        - irt._logit_excess(1, variance) * _z * (3 + 2 * _t) / ((1 + _t) * (1 + 2 * _t))
    )) AS f_curvature
FROM _rates;
