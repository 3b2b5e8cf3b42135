"""Plans for pull requests. They are Runs of their own kind, which nothing can apply.

`requests` enqueues the job in `publish`. That has `refresh` read the pull request from the forge
and decide what follows, then posts what `report` builds. `fetch` gets the commit and starts Runs.
"""
