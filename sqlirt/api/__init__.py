"""What users import: the store, its versions, and fits that are stored nowhere."""
