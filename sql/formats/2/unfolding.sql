-- Where an item that bends has even odds of passing a threshold. `cutpoint_2` is the higher of two
-- that both lie among the ideal points.
CREATE TABLE irt._cutpoints (
    serial INTEGER, item_index INTEGER, threshold INTEGER, cutpoint DOUBLE, cutpoint_2 DOUBLE
);

-- The stored checks of ends against the middle.
CREATE TABLE irt._rescored (
    serial INTEGER, run INTEGER, point INTEGER, percentile DOUBLE, robust_theta DOUBLE,
    robust_percentile DOUBLE, z DOUBLE, flagged BOOLEAN
);
