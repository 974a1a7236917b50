"""Recording: each saved episode is synced in the form that its target stores, and closing is an
ordinary write that copies them. See docs/recording.md.
"""
