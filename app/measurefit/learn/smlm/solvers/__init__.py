"""The solvers of R(t) + Σ λ_j·|w_j|, and the subproblems that they solve on the way."""
