-- Every stamp that the store has had. A store that has all of another's continues its history.
CREATE TABLE irt._lineage (stamp VARCHAR NOT NULL);

-- The versions that are here in part. `lacks` is 'bulk' after `prune`, and 'individuals' in an
-- export that withholds them.
CREATE TABLE irt._reduced (serial INTEGER, lacks VARCHAR NOT NULL);

-- The subjects that are kept out of a model or a family, by the SHA-256 of their keys.
CREATE TABLE irt._forgotten (model VARCHAR NOT NULL, digest VARCHAR NOT NULL);

-- The dropped models of which a `kind` of warehouse may still have a copy.
CREATE TABLE irt._recalled (name VARCHAR NOT NULL, kind VARCHAR NOT NULL);

-- The loaded sources whose tables came back from a backup, which keeps no comments.
CREATE TABLE irt._restored_sources (source VARCHAR NOT NULL);

-- Where this comment is gone, so are all others.
COMMENT ON TABLE irt._restored_sources IS 'Kept by sqlirt load.';
