"""The steps of a write (plan, parts, number, finish, commit) and the processes that run them."""
