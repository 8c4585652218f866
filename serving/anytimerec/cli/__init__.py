"""The commands, and all wiring. A command imports what is slow to load only when it runs."""
