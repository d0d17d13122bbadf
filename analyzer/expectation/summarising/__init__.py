"""Each function's cost over the sizes that the program itself names, whatever its callers did."""
