-- A score is a compromise between a subject's votes and its prior. These macros give the votes'
-- side alone, as a normal measurement of the ideal point: a `location`, and its variance `noise`.

-- The value of a stored label.
CREATE OR REPLACE MACRO irt._value_of(label, subject, name, term, party, ideology, attributes) AS
CASE label
    WHEN 'party' THEN party WHEN 'ideology' THEN ideology WHEN 'term' THEN term
    WHEN 'name' THEN name WHEN 'subject' THEN subject ELSE attributes[label]
END;

-- One line: the `centre` and `variance` of a subject of whom nothing is known.
CREATE OR REPLACE MACRO irt._population(fit) AS TABLE
SELECT
    s.prior_mean[f.dim] AS centre,
    coalesce({if named_dims} d.sd * d.sd, {end} 1 / s.prior_precision[(f.dim - 1) * f.dims + f.dim])
        AS variance
FROM irt._scoring s JOIN query_table(fit) f USING (serial)
{if named_dims} LEFT JOIN irt.dimensions d ON d.serial = f.serial AND d.dim = f.dim {end};

-- The noise of votes with this much information. Rounding, or a sampler's error, can leave none.
CREATE OR REPLACE MACRO irt._noise(information, prior_variance) AS
1 / greatest(information, 0.01e0 / prior_variance);

-- For each line of `points` with votes: `effect`, how far its covariates move its prior.
CREATE OR REPLACE MACRO irt._covariate_effects(fit, points) AS TABLE
WITH
    _coefficients AS MATERIALIZED (
        SELECT l.label, h.level, h.mean
        FROM irt.hyperparameters h JOIN query_table(fit) f USING (serial, dim)
        JOIN irt._label_names l ON l.serial = h.serial AND l.spelling = lower(h.covariate)
    ),
    _values AS (
        SELECT p.point, c.label, c.slope, irt._value_of(
            c.label, p.subject, p.name, p.term, p.party, p.ideology, p.attributes) AS value
        FROM query_table(points) p, (
            SELECT label, any_value(mean) FILTER (level IS NULL) AS slope
            FROM _coefficients GROUP BY label
        ) c
        WHERE p.n_votes > 0
    ),
    _parts AS (
        SELECT
            v.point, c.mean, v.slope * try_cast(coalesce(t.code, v.value) AS DOUBLE) AS product,
            product - avg(product) OVER (PARTITION BY v.label) AS centred
        FROM _values v
        LEFT JOIN _coefficients c ON c.label = v.label AND c.level = coalesce(v.value, '(missing)')
        LEFT JOIN (
            SELECT t.label, t.value, min(t.code) AS code
            FROM irt.value_labels t SEMI JOIN query_table(fit) f USING (serial) GROUP BY ALL
        ) t ON t.label = v.label AND t.value = v.value
    )
SELECT point, sum(coalesce(mean, 0) + coalesce(centred, 0)) AS effect FROM _parts GROUP BY point;

-- The lines that `_evidence` lacks for a version of format 1 with covariates or a walk. The upgrade
-- stores them, and until then sqlirt/database/interim.py reads them in place of `_stored_evidence`.
-- A career's posterior precision is the walk's, Q, plus the votes' on the diagonal. With `tie` the
-- precision of a step, two neighbours have the covariance c that solves c / (v v' - c^2) = tie.
-- The diagonal follows from precision x covariance = I, and the gradient is Q (theta - centre).
CREATE OR REPLACE MACRO irt._recovered_evidence(fit) AS TABLE
WITH
    _old AS MATERIALIZED (
        SELECT
            f.serial, f.dim, f.dims = 1 AND v.method = 'gibbs' AS takes_states,
            json_extract(v.specification, '$.model.walk_variance') AS walk
        FROM query_table(fit) f JOIN irt.versions v USING (serial)
        WHERE f.dynamic OR EXISTS (
            FROM irt.hyperparameters h WHERE h.serial = f.serial AND h.covariate IS NOT NULL)
    ),
    _old_points AS MATERIALIZED (
        SELECT p.*, try_cast(regexp_extract(p.term, '^[-+]?\d+$') AS BIGINT) AS number
        FROM irt.ideal_points p SEMI JOIN _old o USING (serial, dim)
    ),
    -- Dividing by a walk would magnify a chain's error, so EM's means and SDs stand in for its.
    _states AS (
        SELECT s.point, s.state[1] AS x, s.state[2] AS root FROM irt._point_states s
        SEMI JOIN _old o ON s.serial = CASE WHEN o.takes_states THEN o.serial END
    ),
    _moved AS MATERIALIZED (
        SELECT
            point, p.subject, p.subject_index, p.number, p.term_order, p.sd AS own_sd,
            regr_slope(p.theta, s.x) OVER () AS slope, coalesce(abs(slope * s.root), p.sd) AS sd,
            coalesce(regr_intercept(p.theta, s.x) OVER () + slope * s.x, p.theta) AS theta,
            coalesce(last_value(e.effect IGNORE NULLS) OVER (ORDER BY point), 0) AS effect,
            coalesce(last_value(p.weight IGNORE NULLS) OVER (ORDER BY point), 1) AS w
        FROM _old_points p LEFT JOIN irt._covariate_effects('_old', '_old_points') e USING (point)
        LEFT JOIN _states s USING (point)
    ),
    _prior AS (
        SELECT
            weighted_avg(m.effect, m.w) AS usual, any_value(p.centre) - usual AS origin,
            any_value(p.variance) - var_pop(m.effect) - (avg(m.effect) - usual) ** 2 AS unit,
            -- Whole numbers elapse by their difference, and other terms by one step each.
            count(DISTINCT m.term_order) = count(DISTINCT m.number) AS is_numbered
        FROM _moved m, irt._population(fit) p
    ),
    _walks AS (
        SELECT
            try_cast(o.walk::VARCHAR AS DOUBLE) AS common,
            (
                SELECT any_value(h.mean) FROM irt.hyperparameters h
                WHERE h.serial = o.serial AND h.name = 'walk_variance'
                    AND coalesce(h.dim, o.dim) = o.dim
            ) AS learned
        FROM _old o
    ),
    _own_walks AS (
        SELECT unnest(map_keys(walks)) AS subject, unnest(map_values(walks)) AS own
        FROM (SELECT walk::MAP(VARCHAR, DOUBLE) AS walks FROM _old WHERE json_type(walk) = 'OBJECT')
    ),
    _steps AS (
        SELECT
            point, subject_index, theta, sd, own_sd, unit, theta - origin - effect AS u,
            u - lag(u) OVER career AS step, sd * lag(sd) OVER career AS sds,
            1 / coalesce(learned, unit * coalesce(common, own)) / CASE
                WHEN is_numbered THEN number - lag(number) OVER career
                ELSE term_order - lag(term_order) OVER career
            END AS tie
        FROM _moved LEFT JOIN _own_walks USING (subject), _prior, _walks
        WINDOW career AS (PARTITION BY subject_index ORDER BY point)
    ),
    _ties AS (
        SELECT
            *, (sqrt(1 + 4 * (tie * sds) ** 2) - 1) / 2 AS carried,
            irt._noise(
                (1 + coalesce(carried, 0) + coalesce(lead(carried) OVER career, 0)) / (sd * sd)
                - coalesce(tie, 1 / unit) - coalesce(lead(tie) OVER career, 0), unit) AS noise,
            coalesce(tie * step, u / unit) - coalesce(lead(tie * step) OVER career, 0) AS gradient
        FROM _steps
        WINDOW career AS (PARTITION BY subject_index ORDER BY point)
    )
SELECT point, theta + gradient * noise AS location, noise, own_sd FROM _ties;

CREATE OR REPLACE MACRO irt._stored_evidence(fit) AS TABLE
SELECT e.point, e.location, e.noise, e.own_sd
FROM irt._evidence e SEMI JOIN query_table(fit) f USING (serial, dim);

-- The lines of `points`, each with its `location`, `noise` and `own_sd`, and whether it
-- `has_one_prior`, the normal of the whole population.
CREATE OR REPLACE MACRO irt._with_evidence(fit, points) AS TABLE
WITH
    _from_scores AS (
        SELECT
            p.*, p.sd AS own_sd, true AS has_one_prior,
            irt._noise(1 / (p.sd * p.sd + 1e-12) - 1 / a.variance, a.variance) AS noise,
            p.theta + (p.theta - a.centre) / a.variance * noise AS location
        FROM query_table(points) p JOIN irt._population(fit) a ON true
    )
{if evidence},
    _measured AS MATERIALIZED (FROM irt._stored_evidence(fit)),
    -- In a career, a row's information is measured where its other terms place it, and is less at
    -- the ends of the scale. Weighing by it would slight those who truly stand there. So where many
    -- rows of a term have about as many votes, each one's gradient is divided by their mean.
    _alike AS (
        SELECT
            point, 1 / avg(1 / noise) OVER alike AS pooled,
            theta + (location - theta) * pooled / noise AS location
        FROM (
            SELECT p.point, p.theta, p.term_order, p.n_votes FROM irt.ideal_points p
            SEMI JOIN query_table(fit) f
                ON p.serial = CASE WHEN f.dynamic THEN f.serial END AND p.dim = f.dim
            WHERE p.n_votes > 0
            QUALIFY count(*) OVER (PARTITION BY p.subject_index) > 1
        ) JOIN _measured USING (point)
        WINDOW alike AS (PARTITION BY term_order, round(2 * ln(n_votes)))
        QUALIFY count(*) OVER alike >= 50
    )
SELECT p.* REPLACE (
    coalesce(e.own_sd, p.own_sd) AS own_sd, e.own_sd IS NULL AS has_one_prior,
    coalesce({if dynamic} k.pooled, {end} e.noise, p.noise) AS noise,
    coalesce({if dynamic} k.location, {end} e.location, p.location) AS location
)
FROM _from_scores p LEFT JOIN _measured e USING (point)
{if dynamic} LEFT JOIN _alike k USING (point) {end}
{else} FROM _from_scores {end};
