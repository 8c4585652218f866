"""What a build produces, how it is stored, and how it ranks items."""
