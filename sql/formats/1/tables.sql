-- The store's tables. `serial` numbers the versions of all models in the order written, so a
-- filter on it skips every other version's blocks. Long tables hold no lists: DuckDB reads and
-- rewrites by the row, and one list a row would pack a thousand versions into one block.

-- One line. `stamp` is the store's id; it changes with every write that a macro can see.
CREATE TABLE irt.store (
    format INTEGER NOT NULL, is_export BOOLEAN NOT NULL, stamp VARCHAR NOT NULL,
    definitions_hash VARCHAR NOT NULL, definitions VARCHAR[] NOT NULL
);

CREATE TABLE irt.versions (
    model VARCHAR NOT NULL, version INTEGER NOT NULL, created_at TIMESTAMPTZ NOT NULL,
    converged BOOLEAN NOT NULL, convergence VARCHAR, held_reason VARCHAR,
    method VARCHAR, link VARCHAR, dims INTEGER, dynamic BOOLEAN, ordinal BOOLEAN, weighted BOOLEAN,
    n_subjects BIGINT, n_rows BIGINT, n_items BIGINT, n_terms BIGINT, n_votes BIGINT,
    n_dropped BIGINT,
    log_likelihood DOUBLE, accuracy DOUBLE, apre DOUBLE, gmp DOUBLE,
    max_rhat DOUBLE, min_ess DOUBLE, sweeps BIGINT,
    draws_stored BOOLEAN, n_chains INTEGER, n_draws INTEGER,
    read_at TIMESTAMPTZ, read_seconds DOUBLE, engine_seconds DOUBLE, write_seconds DOUBLE,
    linked_to INTEGER, scale_link JSON, fingerprint VARCHAR, specification JSON, notes JSON,
    sqlirt_version VARCHAR, fit_id VARCHAR, serial INTEGER NOT NULL
);

-- `point` numbers a version's ideal points from 0, and `subject_index` its subjects.
CREATE TABLE irt.ideal_points (
    model VARCHAR, version INTEGER,
    subject VARCHAR, name VARCHAR, term VARCHAR, party VARCHAR, ideology VARCHAR, dim INTEGER,
    theta DOUBLE, sd DOUBLE, lower DOUBLE, upper DOUBLE, n_votes BIGINT, weight DOUBLE,
    rhat DOUBLE, ess DOUBLE, ess_tail DOUBLE, attributes MAP(VARCHAR, VARCHAR),
    log_likelihood DOUBLE, errors BIGINT, minority BIGINT,
    serial INTEGER, point INTEGER, subject_index INTEGER, term_order INTEGER
);

-- A static model's labels as they stood in each term. A dynamic model has them in ideal_points.
CREATE TABLE irt.term_labels (
    model VARCHAR, version INTEGER,
    subject VARCHAR, name VARCHAR, term VARCHAR, party VARCHAR, ideology VARCHAR,
    n_votes BIGINT, weight DOUBLE, attributes MAP(VARCHAR, VARCHAR),
    serial INTEGER, point INTEGER, term_order INTEGER
);

CREATE TABLE irt.value_labels (
    model VARCHAR, version INTEGER,
    label VARCHAR, code VARCHAR, value VARCHAR, position INTEGER, serial INTEGER
);

CREATE TABLE irt.item_estimates (
    model VARCHAR, version INTEGER, item VARCHAR, term VARCHAR, dim INTEGER,
    beta DOUBLE, beta_sd DOUBLE, beta_lower DOUBLE, beta_upper DOUBLE,
    tau DOUBLE, tau_sd DOUBLE, tau_lower DOUBLE, tau_upper DOUBLE, cutpoint DOUBLE,
    n_levels INTEGER, n_votes BIGINT, rhat DOUBLE, ess DOUBLE, ess_tail DOUBLE,
    attributes MAP(VARCHAR, VARCHAR), log_likelihood DOUBLE, errors BIGINT, minority BIGINT,
    serial INTEGER, item_index INTEGER
);

CREATE TABLE irt.thresholds (
    model VARCHAR, version INTEGER, item VARCHAR, term VARCHAR, threshold INTEGER,
    response VARCHAR, tau DOUBLE, sd DOUBLE, lower DOUBLE, upper DOUBLE,
    rhat DOUBLE, ess DOUBLE, ess_tail DOUBLE, serial INTEGER, item_index INTEGER
);

CREATE TABLE irt.hyperparameters (
    model VARCHAR, version INTEGER, name VARCHAR, covariate VARCHAR, level VARCHAR, dim INTEGER,
    mean DOUBLE, sd DOUBLE, lower DOUBLE, upper DOUBLE, rhat DOUBLE, ess DOUBLE, ess_tail DOUBLE,
    serial INTEGER, position INTEGER
);

CREATE TABLE irt.dropped (
    model VARCHAR, version INTEGER,
    subject VARCHAR, item VARCHAR, term VARCHAR, reason VARCHAR, n_votes BIGINT, serial INTEGER
);

-- Each way to name a stored label, in lower case: its own name, and its source column's.
CREATE TABLE irt._label_names (serial INTEGER, spelling VARCHAR, label VARCHAR);

-- One line an item. `codes` lists each level's codes, lowest level first. `covariance` is that of
-- the slopes and thresholds together, row by row.
CREATE TABLE irt._item_parameters (
    serial INTEGER, item_index INTEGER, item VARCHAR, term VARCHAR, codes VARCHAR[][],
    first_answer INTEGER, slopes DOUBLE[], thresholds DOUBLE[], covariance FLOAT[]
);

-- One line a version: how to read new votes, and the prior of a new subject.
CREATE TABLE irt._scoring (
    serial INTEGER, subject_columns VARCHAR[], item_columns VARCHAR[], response_column VARCHAR,
    term_column VARCHAR, latest_column VARCHAR, missing_codes VARCHAR[],
    prior_mean DOUBLE[], prior_precision DOUBLE[]
);

-- A quadrature rule for the posterior of a new subject, in units of its curvature at the mode.
CREATE TABLE irt._nodes (serial INTEGER, node INTEGER, offsets DOUBLE[], log_weight DOUBLE);

-- What the engine starts a later fit from.
CREATE TABLE irt._point_states (serial INTEGER, point INTEGER, state FLOAT[]);

CREATE TABLE irt._item_states (serial INTEGER, item_index INTEGER, state FLOAT[]);

-- The votes that were fitted. `answer` is an item's `first_answer` plus the level chosen, from 0.
-- Naming the compression spares DuckDB a trial of every other kind.
CREATE TABLE irt._votes (
    serial INTEGER USING COMPRESSION rle, point INTEGER USING COMPRESSION rle,
    answer INTEGER USING COMPRESSION bitpacking
);

-- `draw` counts from 1 through all chains. Equal numbers in the three tables are one joint draw.
CREATE TABLE irt._theta_draws (
    serial INTEGER USING COMPRESSION rle, point INTEGER USING COMPRESSION rle,
    dim INTEGER USING COMPRESSION rle, draw INTEGER USING COMPRESSION bitpacking,
    theta FLOAT USING COMPRESSION uncompressed
);

-- `part` counts from 1 through an item's slopes and then its thresholds.
CREATE TABLE irt._item_draws (
    serial INTEGER USING COMPRESSION rle, item_index INTEGER USING COMPRESSION rle,
    part INTEGER USING COMPRESSION rle, draw INTEGER USING COMPRESSION bitpacking,
    value FLOAT USING COMPRESSION uncompressed
);

CREATE TABLE irt._hyperparameter_draws (
    serial INTEGER, position INTEGER, draw INTEGER, value FLOAT
);

-- One line each time that a check is stored. `run` counts within the version, and the macros read
-- the latest of each `kind`. The counts are of the pairs of items, of which the worst are kept.
CREATE TABLE irt._checks (
    serial INTEGER, run INTEGER, kind VARCHAR, computed_at TIMESTAMPTZ, settings VARCHAR,
    n_checked BIGINT, n_flagged BIGINT
);

CREATE TABLE irt._item_pairs (
    serial INTEGER, run INTEGER, place INTEGER, index_a INTEGER, index_b INTEGER, n BIGINT,
    observed FLOAT, expected FLOAT, lower FLOAT, upper FLOAT, z FLOAT, outside BOOLEAN
);

CREATE TABLE irt._held_out_fits (
    serial INTEGER, run INTEGER, dims BIGINT, n_votes BIGINT, log_likelihood DOUBLE, se DOUBLE,
    gain DOUBLE, gain_se DOUBLE, gmp DOUBLE, accuracy DOUBLE, converged BOOLEAN, share DOUBLE,
    seed BIGINT, method VARCHAR
);

CREATE TABLE irt._held_out_votes (
    serial INTEGER, run INTEGER, point INTEGER, item_index INTEGER, level INTEGER, log_p DOUBLE
);

-- A model's last line names its published version.
CREATE TABLE irt.publications (
    model VARCHAR NOT NULL, version INTEGER NOT NULL, published_at TIMESTAMPTZ NOT NULL,
    note VARCHAR, sequence INTEGER NOT NULL
);

CREATE TABLE irt.pins (model VARCHAR NOT NULL, version INTEGER NOT NULL);

CREATE TABLE irt.settings (model VARCHAR NOT NULL, settings JSON NOT NULL);

CREATE TABLE irt.runs (
    model VARCHAR, command VARCHAR, started_at TIMESTAMPTZ, finished_at TIMESTAMPTZ,
    outcome VARCHAR, version INTEGER, message VARCHAR
);
