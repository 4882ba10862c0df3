"""Where the database side and the engine meet: fitting, refreshing and publishing."""
