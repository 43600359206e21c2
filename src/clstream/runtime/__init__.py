"""Running a plan: the scheduler, the journal, events and the report."""
