"""From the evidence to what each region will cost at the target. It states no finding; the checks do.

A model of time has one of four bases, each with its file: the measured `times`, the counted `blocks`, the
`network`, and the `critical_path`. `time_models` chooses among them.
"""
