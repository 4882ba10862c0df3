-- A struct of the usual measures of fit, from the counts that the engine gives.
CREATE OR REPLACE MACRO irt._measures(n, log_p, wrong, minority) AS {
    n_votes: n, errors: wrong, log_likelihood: log_p, accuracy: 1 - wrong::DOUBLE / nullif(n, 0),
    apre: 1 - wrong::DOUBLE / nullif(minority, 0),
    gmp: CASE WHEN wrong IS NOT NULL THEN exp(log_p / nullif(n, 0)) END
};

-- One line: how well the version describes all its votes.
CREATE OR REPLACE MACRO irt.fit_statistics(m, version := NULL, as_of := NULL) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}', kinds := NULL))
SELECT unnest(irt._measures(
    sum(i.n_votes)::BIGINT, sum(i.log_likelihood), sum(i.errors)::BIGINT, sum(i.minority)))
FROM irt.item_estimates i SEMI JOIN _fit f USING (serial)
WHERE i.dim = 1;

-- The same for each line of `scores`.
CREATE OR REPLACE MACRO irt.subject_fit(m, version := NULL, as_of := NULL) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}', kinds := NULL))
SELECT
    p.subject, p.name, p.term, p.party,
    unnest(irt._measures(p.n_votes, p.log_likelihood, p.errors, p.minority))
FROM irt.ideal_points p SEMI JOIN _fit f USING (serial)
WHERE p.dim = 1
ORDER BY p.point;

-- The same for each item.
CREATE OR REPLACE MACRO irt.item_fit(m, version := NULL, as_of := NULL) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}', kinds := NULL))
SELECT i.item, i.term, unnest(irt._measures(i.n_votes, i.log_likelihood, i.errors, i.minority))
FROM irt.item_estimates i SEMI JOIN _fit f USING (serial)
WHERE i.dim = 1
ORDER BY i.item_index;
