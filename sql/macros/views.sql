-- Views resolve in their own database, and call no macro, so they work under ATTACH.
-- None reads another, since a backup restores them in the order of their names.

-- One line a model: its published version, which may be NULL, and its newest.
CREATE OR REPLACE VIEW irt.models AS
SELECT
    v.model, any_value(p.version) AS published, any_value(p.published_at) AS published_at,
    max(v.version) AS latest, count(*) AS n_versions,
    max(v.serial) FILTER (v.version = p.version) AS published_serial
FROM irt.versions v
LEFT JOIN (
    SELECT model, arg_max(version, sequence) AS version, max(published_at) AS published_at
    FROM irt.publications GROUP BY model
) p USING (model)
GROUP BY v.model;

-- One line a version, with whether it is published or pinned now.
CREATE OR REPLACE VIEW irt.history AS
SELECT
    v.model, v.version,
    coalesce(v.version = p.version, false) AS published, k.version IS NOT NULL AS pinned,
    v.* EXCLUDE (model, version)
FROM irt.versions v
LEFT JOIN (
    SELECT model, arg_max(version, sequence) AS version FROM irt.publications GROUP BY model
) p ON p.model = v.model
LEFT JOIN irt.pins k ON k.model = v.model AND k.version = v.version;

-- The ideal points of every model's published version, in all dimensions.
CREATE OR REPLACE VIEW irt.current_scores AS
SELECT
    * EXCLUDE (log_likelihood, errors, minority, serial, point, subject_index, term_order,
        intercept, intercept_sd),
    try_cast(term AS DOUBLE) AS term_number,
    CASE WHEN term LIKE '____-__-__%' THEN try_cast(term AS TIMESTAMP) END AS term_date,
    intercept, intercept_sd
FROM irt.ideal_points LEFT JOIN irt._intercepts USING (serial, point)
WHERE serial IN (
    SELECT serial FROM irt.versions
    SEMI JOIN (
        SELECT model, arg_max(version, sequence) AS version FROM irt.publications GROUP BY model
    ) USING (model, version)
    WHERE dims > 0
);

-- The items of every model's published version, in all dimensions.
CREATE OR REPLACE VIEW irt.current_items AS
SELECT
    * EXCLUDE (log_likelihood, errors, minority, serial, item_index, bent_shape, upper_cut),
    coalesce(bent_shape, 'monotone') AS shape, CASE WHEN n_levels = 2 THEN upper_cut END AS cutpoint_2
FROM irt.item_estimates
LEFT JOIN (
    SELECT serial, item_index {extra_columns} FROM irt.extra_parameters x GROUP BY serial, item_index
) USING (serial, item_index)
LEFT JOIN (
    SELECT serial, item_index, 'ends' AS bent_shape, any_value(cutpoint_2) AS upper_cut
    FROM irt._cutpoints WHERE cutpoint_2 IS NOT NULL GROUP BY ALL
) USING (serial, item_index)
WHERE serial IN (
    SELECT serial FROM irt.versions
    SEMI JOIN (
        SELECT model, arg_max(version, sequence) AS version FROM irt.publications GROUP BY model
    ) USING (model, version)
    WHERE dims > 0
);

-- The stored draws of every version's ideal points, one value a line.
CREATE OR REPLACE VIEW irt.draws AS
SELECT
    p.model, p.version, p.subject, p.term, p.dim,
    (d.draw - 1) // (v.n_draws // v.n_chains) + 1 AS chain, d.draw, d.theta
FROM irt._theta_draws d
JOIN irt.ideal_points p USING (serial, point, dim)
JOIN irt.versions v USING (serial)
UNION ALL
SELECT
    p.model, p.version, p.subject, p.term, p.dim,
    d.counter % v.n_draws // (v.n_draws // v.n_chains) + 1, d.counter % v.n_draws + 1,
    (p.theta + p.sd * (
        d.steps + coalesce(c.steps, 0) + (d.counter * 40503::BIGINT & 65535) / 65536e0 - 0.5
    ) / 16)::FLOAT
FROM irt.versions v
LEFT JOIN irt._draw_bases b USING (serial)
JOIN irt.ideal_points p USING (serial)
JOIN irt._rounded_draws d
    ON d.serial = coalesce(b.base, v.serial) AND d.point = p.point AND d.dim = p.dim
LEFT JOIN irt._changed_draws c ON c.serial = v.serial AND c.counter = d.counter
WHERE v.draws_stored;
