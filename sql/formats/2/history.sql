-- What `changes` makes of the votes, from the version `earlier` to that of `serial`. Only an export
-- has lines here, since it has no votes.
CREATE TABLE irt._own_votes (
    serial INTEGER, earlier INTEGER, dim INTEGER, subject VARCHAR, term VARCHAR, own_votes DOUBLE,
    n_added BIGINT, n_removed BIGINT, n_corrected BIGINT
);
