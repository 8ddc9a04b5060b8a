"""Who is in a study, and where their files are."""
