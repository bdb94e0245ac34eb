"""How a launcher and its workers talk to each other: through small files, which works on every runner."""
