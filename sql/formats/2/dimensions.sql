-- One line for each dimension of a model with `loadings`. `sd` is that of the population.
CREATE TABLE irt.dimensions (
    model VARCHAR, version INTEGER, dim INTEGER, name VARCHAR, sd DOUBLE, serial INTEGER
);
