-- What a row's own votes say, as a normal measurement: its `location`, and its variance `noise`.
-- `own_sd` is the score's SD without the error that its whole term shares. A version has no lines
-- here where its scores and one prior for all say as much.
CREATE TABLE irt._evidence (
    serial INTEGER, point INTEGER, dim INTEGER, location FLOAT, noise FLOAT, own_sd FLOAT
);

-- Draws of the error that all the rows of a term share: a row lies at theta + value . (theta, 1),
-- where `part` counts from 1 through that vector. The error is that of the scores, or with
-- `of_evidence` that which `location` has besides.
CREATE TABLE irt._term_errors (
    serial INTEGER, of_evidence BOOLEAN, term_order INTEGER, dim INTEGER, part INTEGER,
    draw INTEGER, value FLOAT
);
