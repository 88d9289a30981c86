"""The cluster. Each `node` is both a `coordinator` of its own jobs and a `worker` for everyone's."""
