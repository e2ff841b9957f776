"""One folder for each subject, with all that only it needs."""
