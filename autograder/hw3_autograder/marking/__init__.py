"""Mark one notebook: execute it in a sandbox, apply the rules, and build its feedback."""
