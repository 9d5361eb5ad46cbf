"""Tools: defining them, binding arguments to them and running them."""
