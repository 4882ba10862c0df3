-- The conditions for which the store's macros were last defined: see specialisation.py.
CREATE TABLE irt._conditions (name VARCHAR NOT NULL);
