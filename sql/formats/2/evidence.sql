-- Draws of the error that the rows of a term share: a row at theta lies at theta + map . (theta, 1).
CREATE TABLE irt._term_errors (
    serial INTEGER, term_order INTEGER, dim INTEGER, draw INTEGER, map FLOAT[]
);
