"""The result files of a study, one module for each folder or topic."""
