"""What shops send, what is kept of it, and the fold from one to the other."""
