"""The `scalejudge` command."""
