"""What a user asks for: a job, its measure, and the parameters of each algorithm."""
