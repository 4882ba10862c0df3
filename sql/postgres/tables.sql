-- What a copy of the store in PostgreSQL holds beside the answers of the macros.

-- One row: the stamp of the DuckDB store at its last push. Delete it to let another take over.
CREATE TABLE {irt}.publisher (identity text NOT NULL);

-- One row for each version that has been published at some time. `published` marks the current.
CREATE TABLE {irt}.versions (
    model text, version bigint, published boolean NOT NULL, dims bigint NOT NULL,
    fit_id text NOT NULL, pushed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (model, version)
);

-- The message of each macro that does not apply to a version.
CREATE TABLE {irt}._refusals (model text, version bigint, macro text, message text);
