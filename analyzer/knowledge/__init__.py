"""Notes on I/O and scaling, and answers that keep to them and to a report's facts."""
