"""Execute students' code in an isolated process, under resource limits.

In the grader:     pool -> backends (Landlock, launcher, unconfined) -> runner
In the sandbox:    worker -> privileges, driver -> interpreter, repair
Shared by both:    plan, workspace, limits, path_allowlist

Student code can read this package, so it imports no solution and no hidden input.
"""
