"""Plans for pull requests. They are trials, which nothing can apply.

`requests` enqueues the job in `publish`. That has `refresh` read the pull request from the forge
and decide what follows, then posts what `report` builds. `fetch` merges the commit, `plans`
starts the Runs, and `merged` tells how the applies went.
"""
