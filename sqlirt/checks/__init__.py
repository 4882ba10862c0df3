"""The checks of a model that are too heavy for plain SQL. Nothing here knows of a database."""
