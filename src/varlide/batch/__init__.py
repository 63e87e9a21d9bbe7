"""Restoring many files: the plan, the job for one file, and who runs the jobs."""
