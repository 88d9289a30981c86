"""Lp multiple kernel learning (Hu, Wei, Li and Liu 2016).

With K_θ = Σ θ_m K_m + c, θ ≥ 0, ‖θ‖_p ≤ 1, labels y = ±1, a cost C_i for each row, and q = p/(p − 1):

    primal   min over α and θ      ½ αᵀK_θα + Σ C_i max(0, 1 − y_i (K_θα)_i)
    dual     max over 0 ≤ β ≤ C    Σβ − ½‖u‖_q − ½c(Σα)²,    where α = yβ and u_m = αᵀK_mα

The constant c is 1 with an intercept and 0 without. Every solver stops when the relative duality gap,
(primal − dual)/primal, is at most `tol`.

| solver | for | method |
| --- | --- | --- |
| `exact` | kernel matrices that fit in memory | `newton` or `sublbfgs` |
| `working_set` | more rows, but a small support | `newton` on some rows |
| `landmarks_in_memory` | a large support, in one shard | `coordinate_ascent` on `nystrom` features |
| `landmarks_sampled` | a large support, in any shards | the same on a sample of rows |
"""
