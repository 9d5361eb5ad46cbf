"""Tools: what a model is shown of each, and what each may do."""
