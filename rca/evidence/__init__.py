"""The counts and curves by which a reader checks a finding."""
