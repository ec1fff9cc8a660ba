"""Who is studied and when, what happened to them next, and who is held out."""
