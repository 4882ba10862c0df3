-- One line for each item and each parameter that its likelihood has beyond slopes and thresholds.
-- `position` is its place among those, from 1. They follow the padded thresholds in
-- `_item_parameters.covariance` and in `_item_draws`.
CREATE TABLE irt.extra_parameters (
    model VARCHAR, version INTEGER, item VARCHAR, term VARCHAR, name VARCHAR,
    mean DOUBLE, sd DOUBLE, lower DOUBLE, upper DOUBLE, rhat DOUBLE, ess DOUBLE, ess_tail DOUBLE,
    serial INTEGER, item_index INTEGER, position INTEGER
);
