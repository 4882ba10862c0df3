-- DuckDB has no normal CDF. For x >= 0 and t = 4 / (4 + x), this is P(Z > x) exp(x^2 / 2): a
-- Chebyshev fit to the scaled complementary error function, with a relative error under 2e-9.
CREATE OR REPLACE MACRO irt._scaled_tail(t) AS t * (
    9.973557027854e-02 + t * (9.973550918640e-02 + t * (9.350551488697e-02 + t * (
    8.096057595991e-02 + t * (6.433856755600e-02 + t * (3.776762291103e-02 + t * (
    4.595091951150e-02 + t * (-5.296569454757e-02 + t * (1.007687079417e-01 + t * (
    -1.175254977841e-01 + t * (5.842763688442e-02 - t * 1.069943279781e-02)))))))))));

-- P(Z > |x|). The list names t, which would otherwise be computed a dozen times.
CREATE OR REPLACE MACRO irt._normal_tail(x) AS list_transform(
    [4 / (4 + abs(x))], lambda _t: irt._scaled_tail(_t) * exp(-8 * (1 / _t - 1) * (1 / _t - 1)))[1];

CREATE OR REPLACE MACRO irt._normal_cdf(x) AS abs((x > 0)::DOUBLE - irt._normal_tail(x));

CREATE OR REPLACE MACRO irt._normal_log_density(x) AS -0.5e0 * x * x - 0.918938533204673e0;

-- Half the width of a normal 95% interval.
CREATE OR REPLACE MACRO irt._margin(sd) AS 1.959963984540054e0 * sd;
