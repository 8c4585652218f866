"""The dashboard: a static page, and the JSON that it reads."""
