"""Makes changes that might mend a finding, tries each in a copy of the source, and keeps what passes."""
