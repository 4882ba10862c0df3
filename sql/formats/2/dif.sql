-- The stored checks of differential item functioning. A run's `kind` names its label.
CREATE TABLE irt._item_shifts (
    serial INTEGER, run INTEGER, place INTEGER, item_index INTEGER, value VARCHAR, n BIGINT,
    shift DOUBLE, se DOUBLE, flagged BOOLEAN
);
