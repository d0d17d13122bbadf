"""The checks: each file here holds one rule, reads the evidence and the predictions, and yields findings.

A file is found by being here. It defines `RULE`, a `CheckRule`, and `check(case)`, which yields `Finding`s.
What several rules share is in `common/`. CONTRIBUTING.md goes through an example.
"""
