-- The draws of a version for which `Gibbs` was not asked, at a byte a value: see thinning.py.
-- `counter` runs on through the version's lines, which DuckDB stores in no space at all.
CREATE TABLE irt._rounded_draws (
    serial INTEGER USING COMPRESSION rle, point INTEGER USING COMPRESSION rle,
    dim INTEGER USING COMPRESSION rle, counter INTEGER USING COMPRESSION bitpacking,
    steps SMALLINT USING COMPRESSION bitpacking
);

-- A version that is listed here has the rounded draws of the version `base`, plus the `steps` in
-- `_changed_draws`, nearly all 1 or -1. A base keeps its own while another version rests on them.
CREATE TABLE irt._draw_bases (serial INTEGER, base INTEGER);

CREATE TABLE irt._changed_draws (
    serial INTEGER USING COMPRESSION rle, point INTEGER USING COMPRESSION rle,
    counter INTEGER USING COMPRESSION bitpacking, steps SMALLINT USING COMPRESSION bitpacking
);

-- A version that is listed here has the votes of the version `base`, as far as it has their
-- subjects and items, less those in `_removed_votes`. `_votes` holds only what it adds to them.
-- A base has all its own votes, and keeps them for as long as another version rests on them.
CREATE TABLE irt._vote_bases (serial INTEGER, base INTEGER);

CREATE TABLE irt._removed_votes (serial INTEGER, point INTEGER, answer INTEGER);
