"""Run the steps of a write (plan, parts, number, finish, commit) in processes or on a cluster."""
