"""A small made-up table, for the documentation's examples and for warming up."""

import random


def example_csv() -> str:
    """Customers who are likelier to leave when they are new, on the basic plan, and often call support."""
    draw = random.Random(0)
    lines = ["tenure,plan,calls,churned"]
    for _ in range(200):
        tenure, plan, calls = draw.randint(1, 48), draw.choice(["basic", "plus", "family"]), draw.randint(0, 6)
        risk = (plan == "basic") + calls / 2 - tenure / 10 + draw.gauss(0, 0.7)
        lines.append(f"{tenure},{plan},{calls},{'yes' if risk > 0.7 else 'no'}")
    return "\n".join(lines) + "\n"
