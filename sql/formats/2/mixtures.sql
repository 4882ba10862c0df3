-- Latent classes and types of respondent. Without a spatial type a version has `dims` 0, and its
-- lines in `ideal_points` and `item_estimates` hold the labels and the fit, but no estimate.
CREATE TABLE irt.classes (
    model VARCHAR, version INTEGER, class INTEGER, kind VARCHAR,
    share DOUBLE, sd DOUBLE, lower DOUBLE, upper DOUBLE, rhat DOUBLE, ess DOUBLE, serial INTEGER
);

CREATE TABLE irt.class_items (
    model VARCHAR, version INTEGER, class INTEGER, item VARCHAR, response VARCHAR, level INTEGER,
    probability DOUBLE, sd DOUBLE, lower DOUBLE, upper DOUBLE, rhat DOUBLE, ess DOUBLE,
    serial INTEGER, item_index INTEGER
);

CREATE TABLE irt.information_criteria (
    model VARCHAR, version INTEGER, log_likelihood DOUBLE, parameters BIGINT, aic DOUBLE,
    bic DOUBLE, entropy DOUBLE, starts BIGINT, starts_at_best BIGINT, serial INTEGER
);

CREATE TABLE irt._memberships (serial INTEGER, point INTEGER, class INTEGER, probability FLOAT);

-- The part of a share's SD that comes of not knowing the rates, and that all groups have in common.
CREATE TABLE irt._class_errors (serial INTEGER, class INTEGER, common_sd DOUBLE);

-- A class is one node, and the spatial type has one for each of many ideal points. `log_p` has every
-- level of every item, in the order of `first_answer`.
CREATE TABLE irt._class_nodes (
    serial INTEGER, node INTEGER, class INTEGER, log_weight DOUBLE, log_p DOUBLE[]
);

CREATE TABLE irt._class_counts (
    serial INTEGER, run INTEGER, classes BIGINT, log_likelihood DOUBLE, parameters BIGINT,
    aic DOUBLE, bic DOUBLE, entropy DOUBLE, smallest_share DOUBLE, starts BIGINT,
    starts_at_best BIGINT, held_out DOUBLE, gain DOUBLE, gain_se DOUBLE, converged BOOLEAN
);
