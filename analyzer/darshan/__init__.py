"""The rules that find faults in a job's I/O, and models of a campaign's I/O."""
