"""Schema steps and macros, shipped as the package data of `sqlirt.sql`."""
