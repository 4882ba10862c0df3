-- What each model or family is to be. Any client may write here, and the next refresh follows.
CREATE TABLE irt.specifications (model VARCHAR PRIMARY KEY, specification VARCHAR NOT NULL);
