-- One line for each version of follows or counts. A subject's noise is multiplied by
-- max(1, exp(level) total^power), with its total kept from `shortest` to `longest`.
CREATE TABLE irt._occurrence_fits (
    serial INTEGER, level DOUBLE, power DOUBLE, shortest DOUBLE, longest DOUBLE
);

CREATE TABLE irt._intercepts (serial INTEGER, point INTEGER, intercept DOUBLE, intercept_sd DOUBLE);

-- A new subject's predictor is its intercept + level + slope theta + bend theta^2, and the item's
-- likelihood is raised to the power `weight`.
CREATE TABLE irt._item_rates (
    serial INTEGER, item_index INTEGER, level DOUBLE, slope DOUBLE, bend DOUBLE, weight DOUBLE
);
