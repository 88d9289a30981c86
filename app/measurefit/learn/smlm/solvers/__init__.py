"""The solvers of R(t) + Σ price·|weight|, one in each file."""
