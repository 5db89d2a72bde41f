"""A log of users' events: its index, the inputs that are made from it, and the candidates for a user."""
