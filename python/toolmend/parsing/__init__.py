"""Reading arguments, and the calls that a reply holds as text."""
