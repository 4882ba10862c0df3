-- One row for each source that `load` has brought in: its tables, and how to fit them.
CREATE TABLE IF NOT EXISTS irt.sources (
    source VARCHAR NOT NULL,
    format VARCHAR NOT NULL,
    relation VARCHAR NOT NULL,
    mapping JSON NOT NULL,
    value_labels JSON NOT NULL,
    positive JSON,
    lean VARCHAR,
    by_column VARCHAR,
    files VARCHAR[] NOT NULL,
    loaded_at TIMESTAMP NOT NULL
);
