"""The mathematics: measures, losses, solvers and kernels. Arrays in, arrays out."""
