"""The scoring job, the nightly report and its page."""
